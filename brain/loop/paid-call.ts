/**
 * Commits a step, and ends its model call in the ledger in the same transaction. If the database is down, the commit is
 * retried so that a paid reply isn't lost.
 */
import { log } from "../../common/log.ts";
import { sleepUnless } from "../../common/time.ts";
import type { EndCall } from "../models/gate.ts";
import { outageOf } from "../store/outage.ts";
import type { Store, Tx } from "../store/store.ts";

const RETRY_MS = 250;
/** About an hour. */
const MAX_TRIES = 15_000;

export type PaidCall = ReturnType<typeof openPaidCall>;

/** Without `stopping`, a database outage fails the commit at once. */
export function openPaidCall(store: Store, machineId: string | null, stopping: AbortSignal | undefined) {
  let endCall: EndCall | undefined;
  const transact = <T>(work: (tx: Tx) => Promise<T>) =>
    machineId ? store.transactOn(machineId, work) : store.transact(work);

  return {
    /** Pass this to the model gate as `onPaid`. */
    note(end: EndCall): void {
      endCall = end;
    },
    isOpen: () => endCall !== undefined,

    /** `work` must call `claimStep`, because a commit is repeated if the database's acknowledgement was lost. */
    async commit<T>(work: (tx: Tx) => Promise<T>): Promise<T> {
      for (let tries = 1; ; tries++) {
        try {
          const result = await transact(async (tx) => {
            const value = await work(tx);
            // This goes last, because it locks the row of the day's total, which every machine's commits need.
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
