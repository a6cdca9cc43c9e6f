import type { Tx } from "../store/store.ts";
import { changeSession, type Session } from "./sessions.ts";

export interface ForkPoint {
  parent: Session;
  /** The step that is taken again. */
  step: number;
  /**
   * `read` is the last event that the step read, and `windowAfter` is where its window began. `readBefore` is the last
   * event that the previous step read.
   */
  read: number;
  windowAfter: number;
  readBefore: number;
}

/**
 * Copies the parent's log, as it was at a step, into a new, empty session. Events keep their numbers, and the parent is
 * unchanged.
 */
export async function copyLog(
  tx: Tx,
  id: string,
  { parent, step, read, windowAfter, readBefore }: ForkPoint,
  model: string | undefined,
): Promise<void> {
  const events = tx.db
    .selectFrom("events")
    .select((row) => [row.cast<string>(row.val(id), "text").as("sessionId"), "seq", "at", "kind", "body"])
    .where("sessionId", "=", parent.id)
    .where("seq", "<=", read);
  await tx.db.insertInto("events").columns(["sessionId", "seq", "at", "kind", "body"]).expression(events).execute();
  const { prunedSeq, tainted } = parent;
  const origin = { forkOf: parent.id, forkStep: step, model: model ?? parent.model };
  await changeSession(tx, id, { ...origin, lastSeq: read, readSeq: readBefore, windowAfter, prunedSeq, tainted });
}
