import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";

/** The owner's own source and channel: the CLI and the API. */
export const DIRECT_SOURCE = "api";
/** The thread for notices to the owner that belong to no conversation. */
export const MAIN_THREAD = "main";

export type Thread = Row<"threads">;

export const findThread = (db: Db, id: string) =>
  db.selectFrom("threads").selectAll().where("id", "=", id).executeTakeFirst();

export async function getThread(db: Db, id: string): Promise<Thread> {
  const thread = await findThread(db, id);
  if (!thread) throw new Rejection("not_found", `There is no thread "${id}".`);
  return thread;
}

interface Heard extends Pick<Thread, "id" | "source" | "style" | "router"> {
  isOwners: boolean;
  isLobby: boolean | undefined;
  address: string | undefined;
}

/** Opens a thread, or brings it up to date. */
export async function hearThread(tx: Tx, { id, isOwners, isLobby, address, ...heard }: Heard): Promise<void> {
  const row = { ...heard, isOwners: isOwners ? 1 : 0, isLobby: isLobby ? 1 : 0, address, heardAt: tx.now } as const;
  await tx.db
    .insertInto("threads")
    .values({ id, ...row })
    .onConflict((conflict) => conflict.column("id").doUpdateSet(row))
    .execute();
}

/** The chat in which the owner last spoke with the agent alone, if any. */
export async function ownersChat(db: Db): Promise<string | undefined> {
  const chats = db.selectFrom("threads").select("id").where("style", "=", "chat").where("isOwners", "=", 1);
  return (await chats.where("isLobby", "=", 1).orderBy("heardAt", "desc").limit(1).executeTakeFirst())?.id;
}

/** Adds to the thread's record of what was said. To say something, use the outbox. */
export async function recordMessage(
  tx: Tx,
  threadId: string,
  author: "user" | "agent",
  text: string,
  fileIds: string[] = [],
): Promise<void> {
  const files = fileIds.length > 0 ? await describeFiles(tx.db, author, fileIds) : null;
  const { lastPosition: position } = await tx.db
    .updateTable("threads")
    .set((row) => ({ lastPosition: row("lastPosition", "+", 1) }))
    .where("id", "=", threadId)
    .returning("lastPosition")
    .executeTakeFirstOrThrow();
  await tx.db.insertInto("messages").values({ threadId, position, author, text, files, at: tx.now }).execute();
  tx.publish({ type: "message", thread: threadId, from: author, text });
}

/** Describes a message's files as JSON. A user's files are attachments, and the agent's were handed over by a task. */
async function describeFiles(db: Db, author: "user" | "agent", ids: string[]): Promise<string> {
  const table = author === "user" ? "attachments" : "files";
  const files = await db.selectFrom(table).select(["id", "name", "size"]).where("id", "in", ids).execute();
  return JSON.stringify(files.sort((one, other) => ids.indexOf(one.id) - ids.indexOf(other.id)));
}

interface Range {
  /** Read only messages after this position in the thread. */
  after: number;
  /** If set, read only among this many of the newest messages. */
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
