import { Rejection } from "../store/rejection.ts";
import type { Db } from "../store/store.ts";

/** An A2A client may cancel its task while the Router is still reading the message. No work may then begin for it. */
export async function requireNotWithdrawn(db: Db, triggerIds: string[]): Promise<void> {
  if (triggerIds.length === 0) return;
  const withdrawn = await db
    .selectFrom("triggers")
    .innerJoin("servedTasks", "servedTasks.threadId", "triggers.threadId")
    .select("triggers.id")
    .distinct()
    .where("triggers.id", "in", triggerIds)
    .where("servedTasks.state", "=", "CANCELED")
    .whereRef("receivedAt", "<=", "updatedAt")
    .execute();
  if (withdrawn.length === triggerIds.length)
    throw new Rejection("conflict", "Whoever asked for that has cancelled it. Do nothing more about it.");
}
