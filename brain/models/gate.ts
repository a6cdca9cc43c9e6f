import { setTimeout as sleep } from "node:timers/promises";
import { type Model, ModelFailure } from "./model.ts";

const MAX_ATTEMPTS = 3;
const FIRST_WAIT_MS = 500;
/** A longer wait belongs in the database, where it survives a restart, so it is left to the caller. */
const MAX_RETRY_AFTER_MS = 10_000;

/** Rides out a short fault. Rejects as a Model does, with the last failure. */
export function withRetries(model: Model): Model {
  return async (request, signal) => {
    for (let attempt = 1; ; attempt++) {
      try {
        return await model(request, signal);
      } catch (error) {
        signal.throwIfAborted();
        if (!(error instanceof ModelFailure) || !error.transient || attempt === MAX_ATTEMPTS) throw error;
        const asked = error.retryAfterMs ?? 0;
        if (asked > MAX_RETRY_AFTER_MS) throw error;
        const backoff = FIRST_WAIT_MS * 2 ** (attempt - 1) * (0.5 + Math.random() / 2);
        await sleep(Math.max(asked, backoff), undefined, { signal }).catch(() => signal.throwIfAborted());
      }
    }
  };
}
