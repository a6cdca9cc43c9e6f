/** A Worker's subscriptions beyond its own thread, and its waiting on them. */
import { append } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { getTask, openTasks, type Task } from "../tasks/tasks.ts";
import { groupOf, isPrivate } from "../threads/routers.ts";
import { findThread, getThread } from "../threads/threads.ts";
import { UNFOLLOWED } from "../triggers/gate.ts";
import { AWAITED_MS, subscribe, subscriptionsOf } from "../triggers/subscriptions.ts";
import { changeTrigger } from "../triggers/triggers.ts";
import { passOn } from "./pass-through.ts";

const MAX_SUBSCRIPTIONS = 20;
const MAX_REPLAYED = 20;

export const HOW_TO_WAIT = "What happens there comes as messages. To wait for that, call nothing.";

export async function subscribeFurther(tx: Tx, task: Task, thread: string): Promise<void> {
  const known = await findThread(tx.db, thread);
  if (task.isAhead) throw new Rejection("forbidden", "A task that works ahead follows no thread.");
  if (known?.isLobby) throw new Rejection("forbidden", `${thread} always goes to the Router.`);
  if (known && isPrivate(known) && !isPrivate(await getThread(tx.db, task.threadId)))
    throw new Rejection("forbidden", "Others read this task's reports, so it can't follow a thread of the owner's.");
  const isNear = thread === task.threadId || (!known?.isOwners && groupOf(thread) === groupOf(task.threadId));
  if (task.trust !== "owner" && !isNear)
    throw new Rejection("forbidden", "This task may follow only threads in the repository or chat that it came from.");
  if ((await subscriptionsOf(tx.db, task.id)).length >= MAX_SUBSCRIPTIONS)
    throw new Rejection("too_many", `A task follows at most ${MAX_SUBSCRIPTIONS} threads.`);
  await follow(tx, task, thread);
}

/** Subscribes a task to a thread that a source has recognised as its work, such as a pull request from its branch. */
export async function subscribeByHint(tx: Tx, taskId: string, thread: string): Promise<void> {
  const task = await tx.db.selectFrom("tasks").selectAll().where("id", "=", taskId).executeTakeFirst();
  const threads = await subscriptionsOf(tx.db, taskId);
  if (!task || threads.length >= MAX_SUBSCRIPTIONS || threads.some(({ threadId }) => threadId === thread)) return;
  const text = `[You now follow thread ${thread}, which is about your branch. ${HOW_TO_WAIT}]`;
  await append(tx, taskId, { kind: "input", source: "notice", text }, "passive");
  await follow(tx, task, thread);
}

/** A check can end before its pull request is followed, so the Worker is given what it just missed. */
async function follow(tx: Tx, task: Task, thread: string): Promise<void> {
  await subscribe(tx, task, thread, { awaits: true });
  if (task.endedAt !== null) return;
  const missed = await tx.db
    .selectFrom("triggers")
    .selectAll()
    .where("receivedAt", ">", tx.now - AWAITED_MS)
    .where("threadId", "=", thread)
    .where("why", "=", UNFOLLOWED)
    .orderBy("receivedAt")
    .limit(MAX_REPLAYED)
    .execute();
  for (const trigger of missed) {
    await changeTrigger(tx, trigger.id, {
      route: "workers",
      outcome: "passed",
      why: "A task came to follow its thread.",
    });
    await passOn(tx, [await getTask(tx.db, task.id)], trigger);
  }
}

/** Wakes the Workers whose wait on a thread has timed out. Each is woken only once. */
export async function endVainWaits(tx: Tx): Promise<void> {
  const over = await tx.db.selectFrom("subscriptions").selectAll().where("awaitedUntil", "<=", tx.now).execute();
  if (over.length === 0) return;
  await tx.db.updateTable("subscriptions").set({ awaitedUntil: null }).where("awaitedUntil", "<=", tx.now).execute();
  for (const { taskId, threadId } of over) {
    const task = await openTasks(tx.db).select("state").where("id", "=", taskId).executeTakeFirst();
    if (!task || task.state === "waiting_user") continue;
    const text = `[Nothing has come from ${threadId} for an hour. Don't wait longer: a person's later message reopens your task.]`;
    await append(tx, taskId, { kind: "input", source: "notice", text }, "waking");
  }
}
