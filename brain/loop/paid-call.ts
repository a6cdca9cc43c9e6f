/** A step's commit, which ends its call in the ledger too, and which doesn't let go of a reply that was paid for. */
import { log } from "../../common/log.ts";
import { sleepUnless } from "../../common/time.ts";
import type { EndCall } from "../models/gate.ts";
import { outageOf } from "../store/outage.ts";
import type { Store, Tx } from "../store/store.ts";

const RETRY_MS = 250;
/** About an hour. */
const MAX_TRIES = 15_000;

export type PaidCall = ReturnType<typeof openPaidCall>;

/** With no `stopping`, an outage fails the commit at once. */
export function openPaidCall(store: Store, machineId: string | null, stopping: AbortSignal | undefined) {
  let endCall: EndCall | undefined;
  const transact = <T>(work: (tx: Tx) => Promise<T>) =>
    machineId ? store.transactOn(machineId, work) : store.transact(work);

  return {
    /** For the gate's `onPaid`. */
    note(end: EndCall): void {
      endCall = end;
    },
    isOpen: () => endCall !== undefined,

    /** `work` must claim its step, because a commit whose answer was lost is made again. */
    async commit<T>(work: (tx: Tx) => Promise<T>): Promise<T> {
      for (let tries = 1; ; tries++) {
        try {
          const result = await transact(async (tx) => {
            const value = await work(tx);
            // Last, because every machine's commits need the row of the day's total.
            await endCall?.(tx);
            return value;
          });
          endCall = undefined;
          return result;
        } catch (error) {
          const cause = outageOf(error);
          if (!cause || !endCall || !stopping || stopping.aborted || tries === MAX_TRIES) throw error;
          if (tries === 1) log.warn("A model's reply waits for the database", { cause });
          await sleepUnless(stopping, RETRY_MS);
        }
      }
    },
  };
}
