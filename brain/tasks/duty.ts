import type { Expression } from "kysely";
import type { Db, Tx } from "../store/store.ts";

/** The current time, or a placeholder for it in a query that is compiled once. */
export type Now = number | Expression<number>;

/** Work that code does for one task when the rows call for it, such as telling its Worker that a job has ended. */
export interface Duty {
  /**
   * Queries for the tasks that need this duty, each with a column `taskId`. They run every second, so they must not
   * scan old rows.
   */
  due(db: Db, now: Now): Expression<{ taskId: string }>[];
  /** Runs under the lock of the task's machine. It must check again that it is needed, since that may have changed. */
  carryOut(tx: Tx, taskId: string): Promise<void>;
}
