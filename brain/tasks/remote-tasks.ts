/** Tasks that the Router hands to other agents. These functions only change rows: calls/a2a/ does the talking. */
import { randomUUID } from "node:crypto";
import { visibleLine } from "../../common/visible.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";

const MAX_OPEN = 50;
const MAX_UNSENT = 20;

export type RemoteTask = Row<"remoteTasks">;

export const isRemoteTaskId = (id: string) => id.startsWith("remote_");

export const openRemoteTasks = (db: Db) => db.selectFrom("remoteTasks").selectAll().where("state", "!=", "ended");

export const findRemoteTask = (db: Db, id: string) =>
  db.selectFrom("remoteTasks").selectAll().where("id", "=", id).executeTakeFirst();

export const unsentMessages = (db: Db, taskId: string) =>
  db.selectFrom("remoteMessages").selectAll().where("taskId", "=", taskId).orderBy("id").execute();

export async function changeRemoteTask(tx: Tx, id: string, change: Partial<RemoteTask>): Promise<void> {
  await tx.db.updateTable("remoteTasks").set(change).where("id", "=", id).execute();
}

async function requireRoom(db: Db): Promise<void> {
  if ((await openRemoteTasks(db).execute()).length >= MAX_OPEN)
    throw new Rejection("too_many", `Other agents have ${MAX_OPEN} open tasks already. Cancel some, or let them end.`);
}

export async function createRemoteTask(
  tx: Tx,
  { agent, title, threadId }: Pick<RemoteTask, "agent" | "title" | "threadId">,
  text: string,
  triggerIds: string[],
): Promise<string> {
  await requireRoom(tx.db);
  const id = newId("remote");
  const row = { id, agent, title: visibleLine(title), threadId, askedAt: tx.now, dueAt: tx.now };
  const task = await tx.db
    .insertInto("remoteTasks")
    .values({ ...row, state: "working" })
    .returningAll()
    .executeTakeFirstOrThrow();
  await writeToRemoteTask(tx, task, text, triggerIds);
  return id;
}

/** An ended task goes on as a new one of the other agent's, in the same context. */
export async function writeToRemoteTask(tx: Tx, task: RemoteTask, text: string, triggerIds: string[]): Promise<void> {
  const { id } = task;
  if (task.state === "cancelling") throw new Rejection("conflict", `${id} is being cancelled.`);
  if (task.state === "ended") await requireRoom(tx.db);
  if ((await unsentMessages(tx.db, id)).length >= MAX_UNSENT)
    throw new Rejection("too_many", `${task.agent} has yet to take ${MAX_UNSENT} messages for ${id}.`);
  await tx.db.insertInto("remoteMessages").values({ taskId: id, messageId: randomUUID(), text }).execute();
  const afresh = task.state === "ended" && { theirTaskId: null, told: "", failingSince: null, warned: 0 as const };
  await changeRemoteTask(tx, id, { state: "working", outcome: null, askedAt: tx.now, dueAt: tx.now, ...afresh });
  await linkRemoteTask(tx, id, triggerIds);
  tx.hint("remote-tasks");
}

/** Whoever waits on those triggers now waits for the task too. */
export async function linkRemoteTask(tx: Tx, taskId: string, triggerIds: string[], isAnswer: 0 | 1 = 0): Promise<void> {
  for (const triggerId of triggerIds)
    await tx.db
      .insertInto("remoteTaskTriggers")
      .values({ taskId, triggerId, isAnswer })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
}

export async function cancelRemoteTask(tx: Tx, { id, state }: RemoteTask): Promise<void> {
  if (state === "ended") throw new Rejection("conflict", `${id} has already ended.`);
  await tx.db.deleteFrom("remoteMessages").where("taskId", "=", id).where("begun", "=", 0).execute();
  await changeRemoteTask(tx, id, { state: "cancelling", dueAt: tx.now });
  tx.hint("remote-tasks");
}

/** The worst end of the remote tasks that these triggers asked for. Undefined if none failed or was cancelled. */
export async function remoteOutcomeOf(db: Db, triggerIds: string[]) {
  const rows = await db
    .selectFrom("remoteTaskTriggers")
    .innerJoin("remoteTasks", "remoteTasks.id", "taskId")
    .select("outcome")
    .where("triggerId", "in", triggerIds)
    .where("isAnswer", "=", 0)
    .execute();
  return (["failed", "cancelled"] as const).find((worst) => rows.some(({ outcome }) => outcome === worst));
}

/** For the remote tasks that a trigger asked for: those that are open, and the triggers that hold their answers. */
export async function remoteWorkOf(db: Db, triggerId: string) {
  const rows = await db
    .selectFrom("remoteTaskTriggers as asked")
    .innerJoin("remoteTasks", "remoteTasks.id", "asked.taskId")
    .innerJoin("remoteTaskTriggers as linked", "linked.taskId", "asked.taskId")
    .select(["state", "linked.triggerId", "linked.isAnswer"])
    .where("asked.triggerId", "=", triggerId)
    .where("asked.isAnswer", "=", 0)
    .execute();
  return {
    open: rows
      .filter(({ state }) => state !== "ended")
      .map(({ state }) => ({ state: state === "waiting_user" ? state : "working", awaitsApproval: 0 }) as const),
    answers: rows.filter(({ isAnswer }) => isAnswer).map((row) => row.triggerId),
  };
}
