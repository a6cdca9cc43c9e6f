import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../common/problem.ts";
import { connect, type Endpoint } from "./node-transport.ts";

const RETRY_MS = 250;
const LEAST_SILENCE_MS = 1000;

/**
 * Probes the brain until it answers 200 or `patienceMs` has passed. Returns the reason for failure, or undefined on
 * success. `find` is called for each attempt, because a brain that restarts may have a new address.
 */
export async function brainTrouble(
  find: () => Endpoint,
  patienceMs: number,
  probe: "/livez" | "/healthz" = "/livez",
): Promise<string | undefined> {
  const deadline = performance.now() + patienceMs;
  while (true) {
    try {
      const endpoint = { ...find(), token: undefined };
      await connect(endpoint, Math.max(LEAST_SILENCE_MS, deadline - performance.now())).get(probe);
      return undefined;
    } catch (error) {
      if (performance.now() + RETRY_MS >= deadline) return messageOf(error).split("\n")[0];
    }
    await sleep(RETRY_MS);
  }
}
