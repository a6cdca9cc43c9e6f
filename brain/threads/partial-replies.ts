/** The reply that the Router is still writing. It is a row, so that a client of any replica can watch it grow. */
import type { Db, Tx } from "../store/store.ts";

/** A row older than this was left by a step that crashed. */
const FRESH_MS = 60_000;

export interface PartialReply {
  threadId: string;
  text: string;
}

/**
 * Replaces the partial reply, or clears it if `partial` is undefined. There is only ever one, because only the owner's
 * Router streams, and it writes one reply at a time.
 */
export async function setPartialReply(tx: Tx, partial: PartialReply | undefined): Promise<void> {
  const { numDeletedRows } = await tx.db.deleteFrom("partialReplies").executeTakeFirst();
  if (partial) {
    const row = { ...partial, at: tx.now };
    await tx.db.insertInto("partialReplies").values(row).execute();
  }
  if (partial || numDeletedRows > 0) tx.hint("partial-reply");
}

/** Empty if nothing is being written. Undefined while a finished post is on its way to the feed. */
export async function readPartialReply(db: Db, thread: string, now: number): Promise<string | undefined> {
  const partial = await db
    .selectFrom("partialReplies")
    .select("text")
    .where("threadId", "=", thread)
    .where("at", ">", now - FRESH_MS)
    .executeTakeFirst();
  const posts = db.selectFrom("outbox").select("id").where("state", "=", "waiting").where("threadId", "=", thread);
  return (await posts.executeTakeFirst()) ? undefined : (partial?.text ?? "");
}
