/** Which tasks follow which threads. */
import { append } from "../sessions/sessions.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";

/** How long a Worker may wait on a silent thread. */
export const AWAITED_MS = 60 * 60_000;
const MAX_SUBSCRIBERS = 50;

/** The tasks that follow a thread: open ones first, then the most recently ended. */
export function subscribersOf(db: Db, thread: string): Promise<Row<"tasks">[]> {
  return db
    .selectFrom("subscriptions")
    .innerJoin("tasks", "tasks.id", "taskId")
    .selectAll("tasks")
    .where("subscriptions.threadId", "=", thread)
    .orderBy("endedAt", (order) => order.desc().nullsFirst())
    .limit(MAX_SUBSCRIBERS)
    .execute();
}

export const subscriptionsOf = (db: Db, taskId: string) =>
  db.selectFrom("subscriptions").select(["threadId", "awaitedUntil"]).where("taskId", "=", taskId).execute();

/** The threads of a source that open tasks follow. */
export async function followedThreads(db: Db, source: string): Promise<string[]> {
  const rows = await db
    .selectFrom("tasks")
    .innerJoin("subscriptions", "taskId", "tasks.id")
    .select("subscriptions.threadId")
    .distinct()
    .where("endedAt", "is", null)
    .where("subscriptions.threadId", "like", `${source}:%`)
    .execute();
  return rows.map(({ threadId }) => threadId);
}

/** With `awaits`, the Worker may sleep until something happens there. The thread's Workers learn of each other. */
export async function subscribe(tx: Tx, task: Row<"tasks">, threadId: string, { awaits = false } = {}): Promise<void> {
  const before = await subscribersOf(tx.db, threadId);
  const awaitedUntil = awaits ? tx.now + AWAITED_MS : null;
  await tx.db
    .insertInto("subscriptions")
    .values({ taskId: task.id, threadId, awaitedUntil })
    .onConflict((conflict) => conflict.columns(["threadId", "taskId"]).doUpdateSet({ awaitedUntil }))
    .execute();
  if (before.some(({ id }) => id === task.id)) return;
  for (const other of before.filter(({ endedAt }) => endedAt === null)) {
    await introduce(tx, task, other, threadId);
    await introduce(tx, other, task, threadId);
  }
}

async function introduce(tx: Tx, to: Row<"tasks">, other: Row<"tasks">, thread: string): Promise<void> {
  // A title is shown only where its task's own thread can already be read.
  const title = other.threadId === to.threadId || other.threadId === thread ? ` ${JSON.stringify(other.title)}` : "";
  const text = `[Another Worker gets the messages of thread ${thread} too: ${other.id}${title}. Leave its part to it.]`;
  await append(tx, to.id, { kind: "input", source: "notice", text }, "passive");
}

/**
 * Extends the Worker's wait after news in a thread, since more may follow. In its own thread, only if it was waiting.
 */
export async function keepAwaiting(tx: Tx, { id, threadId: own }: Row<"tasks">, thread: string): Promise<void> {
  await tx.db
    .updateTable("subscriptions")
    .set({ awaitedUntil: tx.now + AWAITED_MS })
    .where("taskId", "=", id)
    .where("threadId", "=", thread)
    .$if(thread === own, (query) => query.where("awaitedUntil", "is not", null))
    .execute();
}

/** The tasks whose Workers sleep until a thread has news, as a subquery. */
export function awaitingOnlyThreads(db: Db) {
  return db
    .selectFrom("subscriptions")
    .innerJoin("sessions", "sessions.id", "taskId")
    .select("taskId")
    .where("awaitedUntil", "is not", null)
    .whereRef("wokenSeq", "<=", "readSeq")
    .where("taskId", "not in", db.selectFrom("awaitedJobs").select("taskId").where("background", "=", 0))
    .where("taskId", "not in", db.selectFrom("programs").select("taskId"));
}
