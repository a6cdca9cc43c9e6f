import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";

/** The owner's own channel: the CLI and the API. Only here does the Router's plain text count as a reply. */
export const DIRECT_CHANNEL = "direct";
/** Where the owner is told what belongs to no conversation. */
export const MAIN_THREAD = "main";

export async function getThread(db: Db, id: string): Promise<Row<"threads">> {
  const thread = await db.selectFrom("threads").selectAll().where("id", "=", id).executeTakeFirst();
  if (!thread) throw new Rejection("not_found", `There is no thread "${id}".`);
  return thread;
}

export async function openThread(tx: Tx, id: string, channel: string): Promise<void> {
  await tx.db
    .insertInto("threads")
    .values({ id, channel })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

/** Adds to the thread's record of what was said. To say something, use the outbox. */
export async function recordMessage(tx: Tx, threadId: string, author: "user" | "agent", text: string): Promise<void> {
  const { lastPosition: position } = await tx.db
    .updateTable("threads")
    .set((row) => ({ lastPosition: row("lastPosition", "+", 1) }))
    .where("id", "=", threadId)
    .returning("lastPosition")
    .executeTakeFirstOrThrow();
  await tx.db.insertInto("messages").values({ threadId, position, author, text, at: tx.now }).execute();
  tx.publish({ type: "message", thread: threadId, from: author, text });
}

interface Range {
  /** A position in the thread. */
  after: number;
  /** Only among this many of the newest. */
  last: number | undefined;
  limit: number;
}

export async function readMessages(
  db: Db,
  threadId: string,
  { after, last, limit }: Range,
): Promise<Row<"messages">[]> {
  const thread = await db.selectFrom("threads").select("lastPosition").where("id", "=", threadId).executeTakeFirst();
  const from = thread && last ? Math.max(after, thread.lastPosition - last) : after;
  return db
    .selectFrom("messages")
    .selectAll()
    .where("threadId", "=", threadId)
    .where("position", ">", from)
    .orderBy("position")
    .limit(limit)
    .execute();
}
