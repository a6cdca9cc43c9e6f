import type { Insertable } from "kysely";
import { append, changeSession, getSession, isWoken, ROUTER_SESSION, wake } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Tables } from "../store/tables.ts";
import { postForRouter, tellOfPost } from "../threads/notices.ts";
import { post } from "../threads/outbox.ts";
import { getThread, MAIN_THREAD } from "../threads/threads.ts";
import { changeTrigger } from "./triggers.ts";

/**
 * A Router's inbox is what it has yet to deal with. It is how code knows who is owed a word.
 *
 * Beside an outsider's text, there is no telling whose wish a tool call is. So a Router is shown the owner's items and
 * outsiders' items in separate batches, and the others stay queued until a batch is closed.
 */

const MAX_WAITING = { each: 1000, allShared: 10_000 };

/** A Router, and the last event of its log that it has read. */
interface Reader {
  session: string;
  read: number;
}

type NewItem = Omit<Insertable<Tables["inbox"]>, "router" | "seq">;
export type InboxItem = Awaited<ReturnType<typeof wholeInbox>>[number];

/** Outsiders fill only their own Routers' inboxes, so they can't shut the owner out. */
export async function requireRoomInInbox(db: Db, router: string): Promise<void> {
  const { own, shared } = await db
    .selectFrom("inbox")
    .select(({ fn }) => [
      fn.countAll<number>().filterWhere("router", "=", router).as("own"),
      fn.countAll<number>().filterWhere("router", "!=", ROUTER_SESSION).as("shared"),
    ])
    .executeTakeFirstOrThrow();
  if (own >= MAX_WAITING.each || (router !== ROUTER_SESSION && shared >= MAX_WAITING.allShared))
    throw new Rejection("too_many", "The Router has too many messages waiting. Try again when it has caught up.");
}

/** Tells the Router of the item's thread. Candidates come as a batch of their own, to a Router with an empty inbox. */
export async function tellRouter(tx: Tx, item: NewItem): Promise<void> {
  const { router } = await getThread(tx.db, item.threadId);
  // The owner's Router can look into every thread and task.
  if (item.trust !== "owner") await changeSession(tx, ROUTER_SESSION, { tainted: 1 });
  const isQueued = item.kind !== "candidate" && (await hasOtherBatch(tx.db, router, item));
  const seq = isQueued ? null : await show(tx, router, item);
  await tx.db
    .insertInto("inbox")
    .values({ ...item, router, seq })
    .execute();
  if (isQueued) await takeUpAgain(tx, router, "More is waiting");
}

async function hasOtherBatch(db: Db, router: string, { trust }: NewItem): Promise<boolean> {
  const other = db
    .selectFrom("inbox")
    .select("id")
    .where("router", "=", router)
    .where((row) => row.or([row("trust", "!=", trust), row("seq", "is", null)]));
  return (await other.limit(1).executeTakeFirst()) !== undefined;
}

function show(tx: Tx, router: string, { shown, triggerId }: Pick<NewItem, "shown" | "triggerId">): Promise<number> {
  return append(tx, router, { kind: "input", source: triggerId ? "trigger" : "report", text: shown }, "waking");
}

/** Once a batch is closed, shows the oldest queued item and all that share its trust. */
async function showNextBatch(tx: Tx, router: string): Promise<void> {
  const items = await tx.db.selectFrom("inbox").selectAll().where("router", "=", router).orderBy("id").execute();
  if (items.some(({ seq }) => seq !== null)) return;
  for (const item of items.filter(({ trust }) => trust === items[0]?.trust)) {
    const seq = await show(tx, router, item);
    await tx.db.updateTable("inbox").set({ seq }).where("id", "=", item.id).execute();
  }
}

function itemsOf(db: Db, router: string) {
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
      .where("inbox.router", "=", router)
      .orderBy("inbox.id")
  );
}

/** Oldest first, the queued items included. */
export const wholeInbox = (db: Db, router: string) => itemsOf(db, router).execute();

/** The items that a Router had read when it replied, oldest first. */
export const readInbox = (db: Db, { session, read }: Reader) =>
  itemsOf(db, session).where("seq", "<=", read).$narrowType<{ seq: number }>().execute();

export type ReadItem = Awaited<ReturnType<typeof readInbox>>[number];

/** Changes the items that a Router had read. */
export const updateRead = (db: Db, { session, read }: Reader) =>
  db.updateTable("inbox").where("router", "=", session).where("seq", "<=", read);

/**
 * Posts the Router's own words. They answer the thread's messages that it had read, and the reports that they mention.
 * A post that can be about nothing else answers one report. So a report in a batch isn't lost to the answer of another.
 */
export async function answerThread(tx: Tx, thread: string, text: string, by: Reader, detail?: string): Promise<void> {
  await post(tx, thread, text, detail);
  const landsIn = (await getThread(tx.db, thread)).style === "mute" ? MAIN_THREAD : thread;
  if ((await getThread(tx.db, landsIn)).router !== by.session) await tellOfPost(tx, landsIn, text);
  const waiting = (await readInbox(tx.db, by)).filter(({ threadId, answered }) => threadId === thread && !answered);
  const mentioned = (mark: string) => text.toLowerCase().includes(mark.toLowerCase());
  const covered = waiting.filter(({ marks }) => marks?.split("\n").some(mentioned) ?? true);
  for (const { id } of covered.length > 0 ? covered : waiting.slice(0, 1)) {
    await tx.db.updateTable("inbox").set({ answered: 1 }).where("id", "=", id).execute();
  }
}

/** Takes items out of one Router's inbox. A task's report that the Router didn't pass on is posted as it is. */
export async function closeItems(tx: Tx, items: InboxItem[]): Promise<void> {
  for (const { id, threadId, triggerId, touchedTask, answered, fallback } of items) {
    const fallsBack = !answered && !touchedTask && fallback;
    if (fallsBack) await postForRouter(tx, threadId, fallback);
    const outcome = touchedTask ? "task" : answered || fallsBack ? "replied" : "dropped";
    if (triggerId) await changeTrigger(tx, triggerId, { outcome });
    await tx.db.deleteFrom("inbox").where("id", "=", id).execute();
  }
  if (items[0]) await showNextBatch(tx, items[0].router);
}

/** Takes the messages that the Router keeps failing on out of its way, and says so to whoever sent them. */
export async function setInboxAside(tx: Tx, router: string): Promise<void> {
  const items = (await wholeInbox(tx.db, router)).filter(({ seq }) => seq !== null);
  const threads = new Set(items.filter(({ kind }) => kind === "message").map(({ threadId }) => threadId));
  for (const thread of threads)
    await post(
      tx,
      thread,
      "I kept failing on the unanswered messages above, so they were set aside. Send them again, perhaps in other words.",
    );
  await closeItems(tx, items);
}

/** Has the Routers take up what they had given up on, as the settings may have been mended since. */
export async function retryInboxes(tx: Tx, why = "The brain has restarted"): Promise<void> {
  for (const { router } of await tx.db.selectFrom("inbox").select("router").distinct().execute()) {
    await showNextBatch(tx, router);
    await takeUpAgain(tx, router, why);
  }
}

async function takeUpAgain(tx: Tx, router: string, why: string): Promise<void> {
  const text = `[${why}. Deal with whatever above is still unanswered.]`;
  if (isWoken(await getSession(tx.db, router))) await wake(tx, router);
  else await append(tx, router, { kind: "input", source: "notice", text }, "waking");
}
