import type { Insertable } from "kysely";
import { append, changeSession, getSession, isWoken, ROUTER_SESSION, wake } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Tables, Trust } from "../store/tables.ts";
import { postForRouter } from "../threads/notices.ts";
import { post } from "../threads/outbox.ts";
import { getThread } from "../threads/threads.ts";
import { changeTrigger } from "./triggers.ts";

/**
 * A Router's inbox holds what it has yet to deal with. It is how code knows who is still owed a reply.
 *
 * If the Router read the owner's text and an outsider's together, code couldn't tell which of them caused a tool call.
 * So it is shown the owner's items and outsiders' items in separate batches. Other items stay queued until the current
 * batch is closed.
 */

const MAX_WAITING = { eachRouter: 1000, eachSource: 10_000 };

/** A Router, and the last event of its log that it has read. */
interface Reader {
  session: string;
  read: number;
}

type NewItem = Omit<Insertable<Tables["inbox"]>, "router" | "seq">;
export type InboxItem = Awaited<ReturnType<typeof wholeInbox>>[number];

/** A queued item has not been shown to its Router yet. */
export const isQueued = ({ seq }: { seq: number | null }) => seq === null;

export const threadsOf = (items: InboxItem[]) => [...new Set(items.map(({ threadId }) => threadId))];

/**
 * Each source has its own limits, and the owner's items are counted apart from outsiders'. So none can crowd out
 * another.
 */
export async function requireRoomInInbox(db: Db, source: string, router: string, trust: Trust): Promise<void> {
  const { here, all } = await db
    .selectFrom("inbox")
    .innerJoin("threads", "threads.id", "threadId")
    .select(({ fn }) => [
      fn.countAll<number>().filterWhere("inbox.router", "=", router).as("here"),
      fn.countAll<number>().as("all"),
    ])
    .where("source", "=", source)
    .where("trust", "=", trust)
    .executeTakeFirstOrThrow();
  if (here >= MAX_WAITING.eachRouter || all >= MAX_WAITING.eachSource)
    throw new Rejection("too_many", "The Router has too many messages waiting. Try again when it has caught up.");
}

/** Gives an item to the Router of its thread. */
export async function tellRouter(tx: Tx, item: NewItem): Promise<void> {
  const { router } = await getThread(tx.db, item.threadId);
  // The owner's Router can read every thread and task, so an outsider's text taints it wherever that arrives.
  if (item.trust !== "owner") await changeSession(tx, ROUTER_SESSION, { tainted: 1 });
  const seq = (await mustQueue(tx.db, router, item.trust)) ? null : await show(tx, router, item);
  await tx.db
    .insertInto("inbox")
    .values({ ...item, router, seq })
    .execute();
  // The Router may have given up on the batch that this item is queued behind.
  if (seq === null) await takeUpAgain(tx, router, "More is waiting");
}

/**
 * An item joins the open batch only if nothing is queued. Otherwise a steady stream would keep that batch open for
 * ever.
 */
async function mustQueue(db: Db, router: string, trust: Trust): Promise<boolean> {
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
  if (!items.every(isQueued)) return;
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
      // A task that the item's trigger has started, steered or cancelled, if any.
      .select((row) =>
        row.fn
          .coalesce(
            row
              .selectFrom("taskTriggers")
              .select("taskTriggers.taskId")
              .whereRef("taskTriggers.triggerId", "=", "inbox.triggerId")
              .limit(1),
            row
              .selectFrom("remoteTaskTriggers")
              .select("remoteTaskTriggers.taskId")
              .whereRef("remoteTaskTriggers.triggerId", "=", "inbox.triggerId")
              .where("isAnswer", "=", 0)
              .limit(1),
          )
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

/** Sets aside the messages that the Router keeps failing on, and tells their senders. */
export async function setInboxAside(tx: Tx, router: string): Promise<void> {
  const items = (await wholeInbox(tx.db, router)).filter((item) => !isQueued(item));
  for (const thread of threadsOf(items.filter(({ kind }) => kind === "message")))
    await post(
      tx,
      thread,
      "I kept failing on the unanswered messages above, so they were set aside. Send them again, perhaps in other words.",
    );
  await closeItems(tx, items);
}

/** Makes the Routers try again what they had given up on, since the settings may have been fixed. */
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
