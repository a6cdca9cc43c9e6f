/** Starts queued tasks. `tasks.at_once` counts over all machines, so this takes an exclusive transaction. */
import { sql } from "kysely";
import { sendAttachments } from "../calls/attachments.ts";
import { restingTasks } from "../calls/awaited-jobs.ts";
import { prepareFolder } from "../folders/tend.ts";
import { fullMachines, MAX_OPEN_JOBS_PER_MACHINE } from "../machines/jobs.ts";
import { OUTSIDERS_CAP } from "../models/budget.ts";
import type { Db, Tx } from "../store/store.ts";
import { announceWait, changeTask, getTask, openTasks } from "../tasks/tasks.ts";
import { endWaits, failWait, waitingTasks } from "../tasks/waits.ts";
import { awaitingOnlyThreads } from "../triggers/subscriptions.ts";
import { isActive, isAway, tasksWithMachines } from "./machine-wait.ts";

/** Extra tasks to list beyond the free slots, so that a few that fail to start don't hold up the queue. */
const SPARE_CANDIDATES = 20;
/** While the owner's tasks keep the queue busy, one outsider's task goes ahead of them this often. */
const OUTSIDERS_TURN_MS = 60 * 60_000;
const STALLS = {
  paused: "is paused. It goes on after `farhand-daemon resume` there.",
  full: `already has ${MAX_OPEN_JOBS_PER_MACHINE} jobs waiting or running. It goes on by itself when some have ended.`,
};

/**
 * Whether the task's machine is paused or full, and so would start no job. Such a task must not hold a slot that
 * another could use.
 */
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

/** The audience whose outsiders asked for the task. Empty if the owner did, or if it is in one of the owner's private threads. */
const askedBy = sql<string>`case when tasks.trust = 'owner' then '' else coalesce(
  (select audience from threads join sessions as routers on routers.id = router where threads.id = tasks.thread_id), '') end`;

function placesTaken(db: Db) {
  const holders = tasksWithMachines(db)
    .innerJoin("sessions", "sessions.id", "tasks.id")
    .select(["isAhead", askedBy.as("asker")])
    .select(sql<boolean>`coalesce(trouble, '') like ${sql.lit(`${OUTSIDERS_CAP}%`)}`.as("yieldsToOwner"))
    .where(({ or, and, not, eb }) =>
      or([
        // Tasks paused by an outage keep their slots. Otherwise every queued task would start during the outage.
        and([eb("tasks.state", "=", "paused"), eb("sessions.state", "=", "active")]),
        and([
          ...[eb("startedAt", "is not", null), isActive, not(isAway), not(isStalled(db))],
          eb("tasks.id", "not in", awaitingOnlyThreads(db)),
          eb("tasks.id", "not in", restingTasks(db)),
        ]),
      ]),
    );
  return db.selectFrom(holders.as("holders"));
}

const countPlacesTaken = (db: Db) =>
  placesTaken(db)
    .select(({ fn }) => [
      fn.countAll<number>().filterWhere("isAhead", "=", 0).filterWhere(sql<boolean>`not yields_to_owner`).as("asked"),
      fn.countAll<number>().filterWhere("isAhead", "=", 0).filterWhere("asker", "!=", "").as("outsiders"),
      fn.countAll<number>().filterWhere("isAhead", "=", 1).as("ahead"),
    ])
    .executeTakeFirstOrThrow();

/**
 * Orders the queue. The owner's tasks come first. Then comes the audience that holds the fewest slots, with its oldest
 * task first.
 */
function inStartingOrder(db: Db, { mayGoAhead, mayBeOutsiders }: Record<"mayGoAhead" | "mayBeOutsiders", boolean>) {
  const queued = unstarted(db)
    .select(["tasks.id", "isAhead", "tasks.createdAt", askedBy.as("asker")])
    .where(({ not }) => not(isStalled(db)));
  const held = placesTaken(db)
    .select(({ fn }) => ["asker as holder", fn.countAll<number>().as("places")])
    .where("isAhead", "=", 0)
    .groupBy("asker");
  return db
    .selectFrom(queued.as("queued"))
    .leftJoin(held.as("held"), "holder", "asker")
    .select(["id", "isAhead", "asker"])
    .$if(!mayGoAhead, (all) => all.where("isAhead", "=", 0))
    .$if(!mayBeOutsiders, (all) => all.where(({ or, eb }) => or([eb("asker", "=", ""), eb("isAhead", "=", 1)])))
    .orderBy("isAhead")
    .orderBy(sql`asker != ''`)
    .orderBy(sql`coalesce(places, 0) + row_number() over (partition by is_ahead, asker order by created_at)`)
    .orderBy("createdAt");
}

/** `candidates` may start, in that order, while there is `room`. Undefined if every open task has started. */
async function readQueue({ db, now }: Tx, limit: number) {
  if (!(await openTasks(db).select("id").where("startedAt", "is", null).limit(1).executeTakeFirst())) return undefined;
  const waits = await waitingTasks(db);
  const taken = await countPlacesTaken(db);
  const room = limit - taken.asked;
  const outsidersRoom = Math.max(1, limit - 1) - taken.outsiders;
  const order = inStartingOrder(db, { mayGoAhead: taken.ahead === 0, mayBeOutsiders: outsidersRoom > 0 });
  const first = order.limit(room + waits.size + SPARE_CANDIDATES);
  const isReady = ({ id }: { id: string }) => (waits.get(id)?.state ?? "ready") === "ready";
  const failed = [...waits].filter(([, { state }]) => state === "failed");
  let candidates = room > 0 ? (await first.execute()).filter(isReady) : [];
  if (outsidersRoom > 0 && candidates[0]?.asker === "") {
    const since = now - OUTSIDERS_TURN_MS;
    const old = order.where("asker", "!=", "").where("isAhead", "=", 0).where("createdAt", "<=", since);
    const overdue = (await old.limit(waits.size + 1).execute()).find(isReady);
    if (overdue && !(await hasStartedForOutsiders(db, since)))
      candidates = [overdue, ...candidates.filter(({ id }) => id !== overdue.id)];
  }
  return { waits, failed, room, outsidersRoom, candidates };
}

async function hasStartedForOutsiders(db: Db, since: number): Promise<boolean> {
  const started = db.selectFrom("tasks").select("id").where("startedAt", ">", since).where("isAhead", "=", 0);
  return (await started.where(askedBy, "!=", "").limit(1).executeTakeFirst()) !== undefined;
}

/**
 * Starts queued tasks while fewer than `limit` are working. Outsiders' tasks leave one slot for the owner's, unless the
 * limit is 1. A waiting task holds no slot, and a task that has started never queues again. Tasks that work ahead start
 * last, one at a time, and don't count towards the limit.
 */
export async function advanceTasks(tx: Tx, limit: number): Promise<void> {
  const queue = await readQueue(tx, limit);
  if (!queue) return;
  for (const [id, standing] of queue.failed) await tx.attempt("end a task's wait", () => failWait(tx, id, standing));
  let { room, outsidersRoom } = queue;
  for (const { id, isAhead, asker } of queue.candidates) {
    if (asker && !isAhead && outsidersRoom <= 0) continue;
    const hasStarted = await tx.attempt("start a task", async () => {
      if (queue.waits.has(id)) await endWaits(tx, await getTask(tx.db, id));
      await changeTask(tx, await getTask(tx.db, id), { state: "working", startedAt: tx.now });
    });
    if (!hasStarted) continue;
    await sendAttachments.carryOut(tx, id);
    await prepareFolder.carryOut(tx, id);
    if (asker) outsidersRoom--;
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
