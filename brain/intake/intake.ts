/** Triggers that arrive together share a transaction, and so one wait for the disk. */
import { rulesInForce } from "../memory/tuning.ts";
import { Rejection } from "../store/rejection.ts";
import type { Store } from "../store/store.ts";
import type { Incoming, Source } from "../triggers/triggers.ts";
import { admit } from "./admit.ts";

const AT_ONCE = 50;
const MAX_WAITING = 5000;
const MAX_THREAD_LENGTH = 300;

interface Waiting {
  source: Source;
  incoming: Incoming;
  resolve(): void;
  reject(error: unknown): void;
}

export function createIntake(store: Store): (source: Source, incoming: Incoming) => Promise<void> {
  const waiting: Waiting[] = [];
  let isDraining = false;

  async function commit(batch: Waiting[]): Promise<void> {
    try {
      await store.transact(async (tx) => {
        const tuned = new Map<Source, Source>();
        for (const { source, incoming } of batch) {
          const inForce = tuned.get(source) ?? {
            ...source,
            rules: await rulesInForce(tx.db, source.name, source.rules),
          };
          tuned.set(source, inForce);
          await admit(tx, inForce, incoming);
        }
      });
      for (const { resolve } of batch) resolve();
    } catch (error) {
      // One that is refused mustn't take the others with it.
      for (const one of batch) await (batch.length > 1 ? commit([one]) : one.reject(error));
    }
  }

  async function drain(): Promise<void> {
    isDraining = true;
    while (waiting.length > 0) {
      await new Promise(setImmediate);
      await commit(waiting.splice(0, AT_ONCE));
    }
    isDraining = false;
  }

  return (source, given) =>
    new Promise((resolve, reject) => {
      if (waiting.length >= MAX_WAITING) throw new Rejection("too_many", "Too many triggers are waiting to be stored.");
      // A thread's id stands in the lines that models take for the system's.
      const thread = given.thread.replace(/[^\w./#@:+=-]/g, "_").slice(0, MAX_THREAD_LENGTH);
      waiting.push({ source, incoming: { ...given, thread }, resolve, reject });
      if (!isDraining) void drain();
    });
}
