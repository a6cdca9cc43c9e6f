import { setMaxListeners } from "node:events";
import { Refusal } from "./refusal.ts";

export const MAX_LEASES_OF_A_JOB = 256;

/**
 * A lease is permission to keep one tunnel or request open. When it ends, its signal closes whatever was opened under
 * it.
 */
export interface Lease {
  signal: AbortSignal;
  /** Ends the lease at the first review that finds the condition false. */
  keepWhile(condition: () => boolean): void;
  end(): void;
}

/** All that one job has open through the proxy. */
export class Leases {
  readonly #open = new Map<Lease, (() => boolean)[]>();
  #closed = false;

  take(): Lease {
    if (this.#closed) throw new Refusal(407, "serves running jobs only.");
    if (this.#open.size >= MAX_LEASES_OF_A_JOB) {
      throw new Refusal(429, `allows a job ${MAX_LEASES_OF_A_JOB} connections and requests at once. Make fewer.`);
    }
    const ending = new AbortController();
    setMaxListeners(MAX_LEASES_OF_A_JOB, ending.signal);
    const conditions: (() => boolean)[] = [];
    const lease: Lease = {
      signal: ending.signal,
      keepWhile: (condition) => conditions.push(condition),
      end: () => {
        this.#open.delete(lease);
        ending.abort();
      },
    };
    this.#open.set(lease, conditions);
    return lease;
  }

  review(): void {
    for (const [lease, conditions] of this.#open) if (!conditions.every((holds) => holds())) lease.end();
  }

  close(): void {
    this.#closed = true;
    for (const lease of this.#open.keys()) lease.end();
  }
}
