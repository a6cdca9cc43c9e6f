import type { Turn } from "../../loop/tool.ts";
import { isSharedRouter } from "../../store/ids.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Origin, Task } from "../../tasks/tasks.ts";
import { canSee, threadsServedBy } from "../../threads/routers.ts";
import { getThread } from "../../threads/threads.ts";
import { type InboxItem, readInbox } from "../../triggers/inbox.ts";
import { subscriptionsOf } from "../../triggers/subscriptions.ts";
import { requireNotWithdrawn } from "../../triggers/withdrawn.ts";

/**
 * Who is behind an action on a task of `thread`. Trust is set by code, never by the model: it is the trust of the batch
 * that the Router is dealing with.
 */
export async function originOf(turn: Turn, thread: string, { isSteering = false } = {}): Promise<Origin> {
  const { tx, session, since } = turn;
  const items = await readInbox(tx.db, turn);
  const inThread = items.filter(({ threadId }) => threadId === thread);
  // The owner may write about a task from another thread, while the task's own has only reports or old messages.
  const asking = items.filter(
    ({ kind, seq, answered, touchedTask }) => kind === "message" && (seq > since || (!answered && !touchedTask)),
  );
  const elsewhere = asking.some(({ threadId }) => threadId === thread)
    ? []
    : asking.filter(({ style }) => style === "direct");
  const causes = inThread.length > 0 ? [...inThread, ...(isSteering ? elsewhere : [])] : items;
  const triggerIds = new Set(causes.flatMap(({ triggerId }) => triggerId ?? []));
  // Work that follows from a task's report goes back to whoever asked for that task.
  for (const taskId of triggerIds.size > 0 ? [] : causes.flatMap((item) => item.taskId ?? [])) {
    const asked = await tx.db
      .selectFrom("taskTriggers")
      .innerJoin("triggers", "triggers.id", "triggerId")
      .select("triggerId")
      .where("taskId", "=", taskId)
      // The owner may have steered the task from a private thread.
      .$if(isSharedRouter(session), (query) => query.where("threadId", "in", threadsServedBy(tx.db, session)))
      .execute();
    for (const { triggerId } of asked) triggerIds.add(triggerId);
  }
  await requireNotWithdrawn(tx.db, [...triggerIds]);
  return {
    trust: isOwnersTurn(items) ? "owner" : "outsider",
    triggerIds: [...triggerIds],
    asked: items.some(({ kind }) => kind === "message"),
  };
}

/** The thread that the call names. By default, the one thread of all the items that are new or not yet dealt with. */
export async function threadFor(turn: Turn, named: string | undefined): Promise<string> {
  const { tx, since } = turn;
  if (named) return named;
  const items = await readInbox(tx.db, turn);
  const fresh = items.filter(({ seq, answered, touchedTask }) => seq > since || (!answered && !touchedTask));
  const [only, ...others] = new Set((fresh.length > 0 ? fresh : items).map(({ threadId }) => threadId));
  if (only && others.length === 0) return only;
  throw new Rejection(
    "invalid",
    only ? `Say which thread: ${[only, ...others.slice(0, 9)].join(" or ")}.` : "Say which thread.",
  );
}

/** All the items of a batch have the same trust. */
const isOwnersTurn = ([first]: InboxItem[]) => first?.trust === "owner";

export const ownerHasAsked = (items: InboxItem[]) =>
  isOwnersTurn(items) && items.some(({ kind }) => kind === "message");

/** Resolves a thread, which this Router must serve. A shared Router isn't told whether other threads exist. */
export async function ownThread(turn: Turn, named: string | undefined): Promise<string> {
  const id = await threadFor(turn, named);
  if (await threadsServedBy(turn.tx.db, turn.session).where("id", "=", id).executeTakeFirst()) return id;
  if (isSharedRouter(turn.session)) throw new Rejection("not_found", `You have no thread "${id}".`);
  await getThread(turn.tx.db, id);
  throw new Rejection("forbidden", `Outsiders have a part in ${id}. Name the owner's thread that asks for this.`);
}

/** Gets a task. A shared Router is told that the tasks of other Routers' threads don't exist. */
export async function visibleTask({ tx, session }: Turn, id: string): Promise<Task> {
  const task = await tx.db.selectFrom("tasks").selectAll().where("id", "=", id).executeTakeFirst();
  if (task && (await canSee(tx.db, session, task.threadId))) return task;
  throw new Rejection("not_found", `There is no task "${id}". Give a task's id, or use delegate for new work.`);
}

/** Resolves the thread for a new task. A task that an outsider asked for must stay in the thread that asked. */
export async function threadInReach(turn: Turn, named: string | undefined): Promise<string> {
  const thread = await ownThread(turn, named);
  const items = await readInbox(turn.tx.db, turn);
  if (items.length === 0 || isOwnersTurn(items) || items.some(({ threadId }) => threadId === thread)) return thread;
  throw new Rejection("forbidden", `Nothing in ${thread} calls for a task. Name the thread that does.`);
}

/** Gets a task that the Router may act on. If an outsider is asking, it must be a task of their own thread. */
export async function taskInReach(turn: Turn, id: string): Promise<Task> {
  const { tx } = turn;
  const task = await visibleTask(turn, id);
  const items = await readInbox(tx.db, turn);
  const threads = [task, ...(await subscriptionsOf(tx.db, id))].map(({ threadId }) => threadId);
  const triggers = items.filter(({ triggerId }) => triggerId);
  // Another agent's answer arrives in the owner's own thread, but has no authority over the tasks there.
  const isGuest = ({ kind, isOwners, style }: InboxItem) => kind === "event" && isOwners && style !== "mute";
  const isOfItsThread = (item: InboxItem) =>
    item.kind !== "candidate" && !isGuest(item) && threads.includes(item.threadId);
  // A batch may hold outsiders from several threads, and code can't tell which of them caused a call.
  const isCalledFor =
    isOwnersTurn(items) || (triggers.length > 0 ? triggers.every(isOfItsThread) : items.some(isOfItsThread));
  // What the owner's Router tells another Router's task may reach outsiders, so it needs the owner's own request.
  const isOwn = (await getThread(tx.db, task.threadId)).router === turn.session;
  if (isOwn ? task.isAhead || isCalledFor : ownerHasAsked(items)) return task;
  throw new Rejection("forbidden", `Neither the owner nor the thread of ${id} has asked for that.`);
}
