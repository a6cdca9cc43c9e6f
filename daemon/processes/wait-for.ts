import { setTimeout as sleep } from "node:timers/promises";

const POLL_MS = 50;

/** The condition's first truthy value, or nothing once the time is up. For what another process does unannounced. */
export async function waitFor<T>(condition: () => T | Promise<T>, timeoutMs: number): Promise<T | undefined> {
  for (const deadline = performance.now() + timeoutMs; ; await sleep(POLL_MS)) {
    const value = await condition();
    if (value) return value;
    if (performance.now() >= deadline) return undefined;
  }
}
