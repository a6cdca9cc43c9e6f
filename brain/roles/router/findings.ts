/** Giving a new task what an earlier one has found. */
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import type { Trust } from "../../store/tables.ts";
import { mayHearFrom, reportAsData } from "../../tasks/hearing.ts";
import type { Task } from "../../tasks/tasks.ts";

/**
 * Returns the earlier task's report as the new Worker reads it, and the trust that the new task then has.
 * `trust` is what the new task would have without it.
 */
export async function findingsOf(db: Db, earlier: Task, next: { threadId: string; trust: Trust }) {
  const { id } = earlier;
  if (!(await mayHearFrom(db, next, earlier, { isOwnThreadEnough: false })))
    throw new Rejection(
      "forbidden",
      `The findings of ${id} can't go to a task that an outsider may steer or hear of. Leave findings out.`,
    );
  if (!earlier.note) throw new Rejection("conflict", `${id} has reported nothing. Wait for it, or leave findings out.`);
  return {
    text: reportAsData(earlier),
    trust: earlier.trust === "owner" ? next.trust : earlier.trust,
  };
}
