/** Starts queued tasks. `tasks.at_once` counts over all machines, so this takes an exclusive transaction. */
import { sql } from "kysely";
import { sendAttachments } from "../calls/attachments.ts";
import { restingTasks } from "../calls/awaited-jobs.ts";
import { prepareFolder } from "../folders/tend.ts";
import { fullMachines, MAX_OPEN_JOBS_PER_MACHINE } from "../machines/jobs.ts";
import type { Db, Tx } from "../store/store.ts";
import { announceWait, changeTask, getTask, openTasks } from "../tasks/tasks.ts";
import { endWaits, failWait, waitingTasks } from "../tasks/waits.ts";
import { awaitingOnlyThreads } from "../triggers/subscriptions.ts";
import { isActive, isAway, tasksWithMachines } from "./machine-wait.ts";

/** More tasks are listed than there are places, so that a few that fail to start don't hold up the queue. */
const SPARE_CANDIDATES = 20;
const STALLS = {
  paused: "is paused. It goes on after `farhand-daemon resume` there.",
  full: `already has ${MAX_OPEN_JOBS_PER_MACHINE} jobs waiting or running. It goes on by itself when some have ended.`,
};

/** The task's machine would start no job now. Such a task must not keep a place that another could use. */
const isStalled = (db: Db) => sql<boolean>`(is_paused = 1 or tasks.machine_id in ${fullMachines(db)})`;

const unstarted = (db: Db) =>
  tasksWithMachines(db)
    .where("startedAt", "is", null)
    .where(isActive)
    .where(({ not }) => not(isAway));

/** The unstarted tasks that are shown as queued while their machine is stalled, or the other way round. */
const misplaced = (db: Db) =>
  unstarted(db)
    .select(["tasks.id", "name", "isPaused", isStalled(db).as("isStalled")])
    .where(
      sql<boolean>`case when ${isStalled(db)} then tasks.state != 'waiting_machine' or wait_announced = 0 else tasks.state != 'queued' end`,
    );

async function countPlacesTaken(db: Db) {
  const rows = await tasksWithMachines(db)
    .innerJoin("sessions", "sessions.id", "tasks.id")
    .select(({ fn }) => ["isAhead", fn.countAll<number>().as("count")])
    .where(({ or, and, not, eb }) =>
      or([
        // Those that an outage holds keep their places, or every queued task would start during it.
        and([eb("tasks.state", "=", "paused"), eb("sessions.state", "=", "active")]),
        and([
          ...[eb("startedAt", "is not", null), isActive, not(isAway), not(isStalled(db))],
          eb("tasks.id", "not in", awaitingOnlyThreads(db)),
          eb("tasks.id", "not in", restingTasks(db)),
        ]),
      ]),
    )
    .groupBy("isAhead")
    .execute();
  const countOf = (isAhead: number) => rows.find((row) => row.isAhead === isAhead)?.count ?? 0;
  return { asked: countOf(0), ahead: countOf(1) };
}

/** `candidates` may start, in that order, while there is `room`. Undefined if every open task has started. */
async function readQueue(db: Db, limit: number) {
  if (!(await openTasks(db).select("id").where("startedAt", "is", null).limit(1).executeTakeFirst())) return undefined;
  const waits = await waitingTasks(db);
  const taken = await countPlacesTaken(db);
  const room = limit - taken.asked;
  const first = unstarted(db)
    .select(["tasks.id", "isAhead"])
    .where(({ not }) => not(isStalled(db)))
    .$if(taken.ahead > 0, (all) => all.where("isAhead", "=", 0))
    .orderBy("isAhead")
    .orderBy("tasks.createdAt")
    .limit(room + waits.size + SPARE_CANDIDATES);
  const isReady = ({ id }: { id: string }) => (waits.get(id)?.state ?? "ready") === "ready";
  const failed = [...waits].filter(([, { state }]) => state === "failed");
  return { waits, failed, room, candidates: room > 0 ? (await first.execute()).filter(isReady) : [] };
}

/**
 * Starts queued tasks, oldest first, while fewer than `limit` are working. A task that waits takes no place, and one that
 * has started never queues again. Those that work ahead go last, one at a time, and take no place from the others.
 */
export async function advanceTasks(tx: Tx, limit: number): Promise<void> {
  const queue = await readQueue(tx.db, limit);
  if (!queue) return;
  for (const [id, standing] of queue.failed) await tx.attempt("end a task's wait", () => failWait(tx, id, standing));
  let { room } = queue;
  for (const { id, isAhead } of queue.candidates) {
    const hasStarted = await tx.attempt("start a task", async () => {
      if (queue.waits.has(id)) await endWaits(tx, await getTask(tx.db, id));
      await changeTask(tx, await getTask(tx.db, id), { state: "working", startedAt: tx.now });
    });
    if (!hasStarted) continue;
    await sendAttachments.carryOut(tx, id);
    await prepareFolder.carryOut(tx, id);
    if (isAhead || --room === 0) break;
  }
  for (const { id, name, isPaused, isStalled } of await misplaced(tx.db).orderBy("tasks.createdAt").execute())
    await tx.attempt("advance a task", async () => {
      const task = await getTask(tx.db, id);
      const state = isStalled ? "waiting_machine" : "queued";
      if (state !== task.state) await changeTask(tx, task, { state });
      if (isStalled && !task.waitAnnounced) await announceWait(tx, task, name, STALLS[isPaused ? "paused" : "full"]);
    });
}
