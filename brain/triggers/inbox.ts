import type { Insertable } from "kysely";
import type { Input } from "../sessions/events.ts";
import { append, changeSession, getSession, isWoken, ROUTER_SESSION, wake } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Tables } from "../store/tables.ts";
import { postForRouter } from "../threads/notices.ts";
import { post } from "../threads/outbox.ts";
import { changeTrigger } from "./triggers.ts";

/** The inbox is what the Router has been told and hasn't yet dealt with. It is how code knows who is owed a word. */

const MAX_WAITING_TRIGGERS = 1000;

export type InboxItem = Awaited<ReturnType<typeof readInbox>>[number];

export async function requireRoomInInbox(db: Db): Promise<void> {
  const { waiting } = await db
    .selectFrom("inbox")
    .select((row) => row.fn.countAll<number>().as("waiting"))
    .executeTakeFirstOrThrow();
  if (waiting >= MAX_WAITING_TRIGGERS)
    throw new Rejection("too_many", `The Router has ${waiting} messages waiting. Try again when it has caught up.`);
}

export async function tellRouter(
  tx: Tx,
  input: Omit<Input, "kind">,
  item: Omit<Insertable<Tables["inbox"]>, "seq" | "shown">,
): Promise<void> {
  if (item.trust !== "owner") await changeSession(tx, ROUTER_SESSION, { tainted: 1 });
  const seq = await append(tx, ROUTER_SESSION, { kind: "input", ...input }, "waking");
  await tx.db
    .insertInto("inbox")
    .values({ ...item, seq, shown: input.text })
    .execute();
}

/** Oldest first. With `read`, only the items that a reply had seen. */
export function readInbox(db: Db, read?: number) {
  return (
    db
      .selectFrom("inbox")
      .innerJoin("threads", "threads.id", "inbox.threadId")
      .leftJoin("triggers", "triggers.id", "inbox.triggerId")
      .selectAll("inbox")
      .select(["style", "isOwners", "triggers.text as message"])
      // A task that its trigger has begun, steered or cancelled, if any.
      .select((row) =>
        row
          .selectFrom("taskTriggers")
          .select("taskTriggers.taskId")
          .whereRef("taskTriggers.triggerId", "=", "inbox.triggerId")
          .limit(1)
          .as("touchedTask"),
      )
      .$if(read !== undefined, (query) => query.where("seq", "<=", read ?? 0))
      .orderBy("seq")
      .execute()
  );
}

/**
 * Posts the Router's own words. They answer the thread's messages that it had read, and the reports that they mention.
 * A post that can be about nothing else answers one report. So a report in a batch isn't lost to the answer of another.
 */
export async function answerThread(tx: Tx, thread: string, text: string, read: number, detail?: string): Promise<void> {
  await post(tx, thread, text, detail);
  const waiting = (await readInbox(tx.db, read)).filter(({ threadId, answered }) => threadId === thread && !answered);
  const mentioned = (mark: string) => text.toLowerCase().includes(mark.toLowerCase());
  const covered = waiting.filter(({ marks }) => marks?.split("\n").some(mentioned) ?? true);
  for (const { seq } of covered.length > 0 ? covered : waiting.slice(0, 1)) {
    await tx.db.updateTable("inbox").set({ answered: 1 }).where("seq", "=", seq).execute();
  }
}

/** Takes items out of the inbox. A task's report that the Router didn't pass on is posted as it is. */
export async function closeItems(tx: Tx, items: InboxItem[]): Promise<void> {
  for (const { seq, threadId, triggerId, touchedTask, answered, fallback } of items) {
    const fallsBack = !answered && !touchedTask && fallback;
    if (fallsBack) await postForRouter(tx, threadId, fallback);
    const outcome = touchedTask ? "task" : answered || fallsBack ? "replied" : "dropped";
    if (triggerId) await changeTrigger(tx, triggerId, { outcome });
    await tx.db.deleteFrom("inbox").where("seq", "=", seq).execute();
  }
}

/** Takes the messages that the Router keeps failing on out of its way, and says so to whoever sent them. */
export async function setInboxAside(tx: Tx): Promise<void> {
  const items = await readInbox(tx.db);
  const threads = new Set(items.filter(({ kind }) => kind === "message").map(({ threadId }) => threadId));
  for (const thread of threads)
    await post(
      tx,
      thread,
      "I kept failing on the unanswered messages above, so they were set aside. Send them again, perhaps in other words.",
    );
  await closeItems(tx, items);
}

/** Has the Router take up what it had given up on, as the settings may have been mended since. */
export async function retryInbox(tx: Tx, why = "The brain has restarted"): Promise<void> {
  if ((await readInbox(tx.db)).length === 0) return;
  const text = `[${why}. Deal with whatever above is still unanswered.]`;
  if (isWoken(await getSession(tx.db, ROUTER_SESSION))) await wake(tx, ROUTER_SESSION);
  else await append(tx, ROUTER_SESSION, { kind: "input", source: "notice", text }, "waking");
}
