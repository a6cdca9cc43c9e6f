import { Unreachable } from "./errors.ts";
import type { WaitOptions } from "./types.ts";

/** How long a waiting call keeps retrying, by default, while the brain is unreachable. */
const PATIENCE_MS = 10 * 60_000;
export const RETRY_MS = 500;

/** Rejects with the signal's reason once that aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", cancel);
      resolve();
    }, ms);
    function cancel() {
      clearTimeout(timer);
      reject(signal?.reason);
    }
    signal?.addEventListener("abort", cancel, { once: true });
  });
}

/** Tracks how long the brain has been unreachable, to decide whether to retry. */
export function startPatience({ signal, onLost, patienceMs = PATIENCE_MS }: WaitOptions) {
  let awaySince: number | undefined;
  return {
    reached() {
      awaySince = undefined;
    },
    /** Resolves when it is time to retry. Throws if the error isn't retryable or the time is up. */
    async after(error: unknown): Promise<void> {
      signal?.throwIfAborted();
      if (!(error instanceof Unreachable)) throw error;
      if (awaySince === undefined) onLost?.();
      awaySince ??= performance.now();
      if (performance.now() - awaySince >= patienceMs) throw error;
      await sleep(RETRY_MS, signal);
    },
  };
}

/** Tries again while the brain is away. */
export async function patiently<T>(attempt: () => Promise<T>, options: WaitOptions = {}): Promise<T> {
  const patience = startPatience(options);
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      await patience.after(error);
    }
  }
}
