import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../../common/problem.ts";
import type { Settings } from "../settings/load.ts";
import { connect } from "./client.ts";
import { findEndpoint } from "./endpoint.ts";

const RETRY_MS = 250;
const LEAST_SILENCE_MS = 1000;

/** Why the brain of these settings hasn't answered within that time, if it hasn't. A login names another's. */
export async function brainTrouble(settings: Settings, patienceMs: number): Promise<string | undefined> {
  const deadline = performance.now() + patienceMs;
  while (true) {
    try {
      const endpoint = { ...findEndpoint(settings, { heedsLogin: false }), token: undefined };
      await connect(endpoint, Math.max(LEAST_SILENCE_MS, deadline - performance.now())).get("/healthz");
      return undefined;
    } catch (error) {
      if (performance.now() + RETRY_MS >= deadline) return messageOf(error).split("\n")[0];
    }
    await sleep(RETRY_MS);
  }
}
