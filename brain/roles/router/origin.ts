import type { Turn } from "../../loop/tool.ts";
import { Rejection } from "../../store/rejection.ts";
import { getTask, type Origin, type Task } from "../../tasks/tasks.ts";
import { getThread } from "../../threads/threads.ts";
import { type InboxItem, readInbox } from "../../triggers/inbox.ts";
import { subscriptionsOf } from "../../triggers/subscriptions.ts";

/**
 * Whose word an action on a task of `thread` rests on. Trust is set by code, never by the model: it is the lowest among
 * all that the Router has read and not yet dealt with.
 */
export async function originOf(
  { tx, since, read }: Turn,
  thread: string,
  { isSteering = false } = {},
): Promise<Origin> {
  const items = await readInbox(tx.db, read);
  const inThread = items.filter(({ threadId }) => threadId === thread);
  // The owner may speak of a task in another thread than its own, while that one has only reports or old messages.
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
    const asked = await tx.db.selectFrom("taskTriggers").select("triggerId").where("taskId", "=", taskId).execute();
    for (const { triggerId } of asked) triggerIds.add(triggerId);
  }
  return {
    trust: isOwnersTurn(items) ? "owner" : "outsider",
    triggerIds: [...triggerIds],
    asked: items.some(({ kind }) => kind === "message"),
  };
}

/** The thread that the call names, or else the one that the newest events share with any that nothing was done about. */
export async function threadFor({ tx, since, read }: Turn, named: string | undefined): Promise<string> {
  if (named) return (await getThread(tx.db, named)).id;
  const items = await readInbox(tx.db, read);
  const fresh = items.filter(({ seq, answered, touchedTask }) => seq > since || (!answered && !touchedTask));
  const [only, ...others] = new Set((fresh.length > 0 ? fresh : items).map(({ threadId }) => threadId));
  if (only && others.length === 0) return only;
  throw new Rejection(
    "invalid",
    only ? `Say which thread: ${[only, ...others.slice(0, 9)].join(" or ")}.` : "Say which thread.",
  );
}

/** Beside an outsider's text, there is no telling whose wish a call is. */
const isOwnersTurn = (items: InboxItem[]) => items.length > 0 && items.every(({ trust }) => trust === "owner");

export const ownerHasAsked = (items: InboxItem[]) =>
  isOwnersTurn(items) && items.some(({ kind }) => kind === "message");

const MIXED = "If the owner has asked, they must ask again: an outsider's text came with theirs.";

/** A thread for a new task. What may rest on an outsider's word stays where it came from. */
export async function threadInReach(turn: Turn, named: string | undefined): Promise<string> {
  const thread = await threadFor(turn, named);
  const items = await readInbox(turn.tx.db, turn.read);
  if (items.length === 0 || isOwnersTurn(items) || items.some(({ threadId }) => threadId === thread)) return thread;
  throw new Rejection("forbidden", `Nothing in ${thread} calls for a task. Name the thread that does.`);
}

/** A task for the Router to act on. On what may be an outsider's word, that must be one of their own thread. */
export async function taskInReach({ tx, read }: Turn, id: string): Promise<Task> {
  const task = await getTask(tx.db, id);
  const items = await readInbox(tx.db, read);
  const threads = [task, ...(await subscriptionsOf(tx.db, id))].map(({ threadId }) => threadId);
  const others = items.filter(({ trust, triggerId }) => trust !== "owner" && triggerId);
  const isOfItsThread = ({ kind, threadId }: InboxItem) => kind !== "candidate" && threads.includes(threadId);
  const isCalledFor =
    others.length > 0
      ? others.every(isOfItsThread)
      : items.some((item) => item.trust === "owner" || isOfItsThread(item));
  if (task.isAhead || isCalledFor) return task;
  throw new Rejection("forbidden", `The thread of ${id} hasn't asked for that. ${MIXED}`);
}
