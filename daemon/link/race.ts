import { explainFailure, HOP_TIMEOUT_MS } from "./hops.ts";

/** How long one address is tried alone before the next is tried in parallel. */
const HEAD_START_MS = 250;
const RETRY_MS = 1000;
export const EAGER_RETRY_MS = 400;

export interface Reached<T> {
  address: string;
  value: T;
  close(): void;
}

export type Failure = { address: string; cause: string };

interface Options {
  signal?: AbortSignal;
  /** Retries the first address even while an attempt hangs, because TCP takes seconds to resend a lost handshake. */
  eager?: boolean;
}

/**
 * Tries the addresses in order, without waiting for one that is silent. Returns the first to succeed, or else why each
 * failed. The first address is retried meanwhile, so it is found soon after it comes back even if another hangs. When
 * its signal aborts, an attempt must end and close all that it has opened.
 */
export function race<T>(
  addresses: string[],
  attempt: (address: string, signal: AbortSignal) => Promise<T>,
  { signal, eager }: Options = {},
): Promise<Reached<T> | Failure[]> {
  return new Promise((resolve) => {
    const waiting = [...addresses];
    const running = new Map<AbortController, string>();
    const causes = new Map<string, string>();
    const headStart = setInterval(startNext, HEAD_START_MS);
    const again = setInterval(retryFirst, eager ? EAGER_RETRY_MS : RETRY_MS);
    const giveUp = () => finish([]);
    let finished = false;

    function finish(outcome: Reached<T> | Failure[]): void {
      finished = true;
      clearInterval(headStart);
      clearInterval(again);
      signal?.removeEventListener("abort", giveUp);
      for (const loser of running.keys()) loser.abort();
      resolve(outcome);
    }

    function startNext(): void {
      const address = waiting.shift();
      if (address !== undefined) start(address);
      else if (causes.size === addresses.length)
        finish(addresses.map((address) => ({ address, cause: causes.get(address) ?? "" })));
    }

    function retryFirst(): void {
      const [first] = addresses;
      if (first && (eager || ![...running.values()].includes(first))) start(first);
    }

    function start(address: string): void {
      const controller = new AbortController();
      const close = () => controller.abort();
      const deadline = setTimeout(close, HOP_TIMEOUT_MS);
      running.set(controller, address);
      attempt(address, controller.signal)
        .finally(() => running.delete(controller) && clearTimeout(deadline))
        .then(
          (value) => (finished ? close() : finish({ address, value, close })),
          (error) => {
            close();
            causes.set(address, explainFailure(error));
            if (!finished) startNext();
          },
        );
    }

    signal?.addEventListener("abort", giveUp);
    startNext();
  });
}
