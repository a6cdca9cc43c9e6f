import type { Expression } from "kysely";
import type { Db, Tx } from "../store/store.ts";

/** Work that code does for one task when the rows call for it, such as telling its Worker that a job has ended. */
export interface Duty {
  /**
   * Queries for the tasks that need it, each with a column `taskId`. They are compiled once, so they may use `now` only as a
   * value in the query, and may not compute with it.
   */
  due(db: Db, now: number): Expression<{ taskId: string }>[];
  /** Runs under the lock of the task's machine. It must look again, since the need may have passed. */
  carryOut(tx: Tx, taskId: string): Promise<void>;
}
