import { setTimeout as sleep } from "node:timers/promises";

const POLL_MS = 50;

/** Polls for the condition's first truthy value, or undefined on timeout. For changes that another process makes. */
export async function waitFor<T>(condition: () => T | Promise<T>, timeoutMs: number): Promise<T | undefined> {
  for (const deadline = performance.now() + timeoutMs; ; await sleep(POLL_MS)) {
    const value = await condition();
    if (value) return value;
    if (performance.now() >= deadline) return undefined;
  }
}
