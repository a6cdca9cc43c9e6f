/** Changes the state of tasks as their machines go offline and come back. */
import { sql } from "kysely";
import type { Db } from "../store/store.ts";
import type { Duty, Now } from "../tasks/duty.ts";
import { announceWait, changeTask, finishTask, getTask, openTasks } from "../tasks/tasks.ts";

/** A machine that is offline for less than this, as in a restart or a brief network failure, causes no notice. */
const QUIET_OFFLINE_MS = 10_000;

export const tasksWithMachines = (db: Db) =>
  openTasks(db)
    .innerJoin("machines", "machines.id", "tasks.machineId")
    .innerJoin("folders", "folders.taskId", "tasks.id");

/** These conditions are on the rows of `tasksWithMachines`. An active task waits neither for the owner nor to be resumed. */
export const isActive = sql<boolean>`tasks.state in ('queued', 'working', 'waiting_machine')`;
export const isAway = sql<boolean>`(link_id is null or policy_problem is not null or (needs_upgrade = 1 and folders.state != 'ready'))`;

const isNews = (now: Now) =>
  sql<boolean>`(wait_announced = 0 and link_id is null and presence_at + ${sql.lit(QUIET_OFFLINE_MS)} <= ${now})`;

/**
 * The tasks whose state lags behind their machine's. An unstarted task leaves `waiting_machine` in advance.ts instead,
 * because it needs a slot.
 */
const behindTheirMachines = (db: Db, now: Now) =>
  tasksWithMachines(db).where(({ or, and, not, eb }) =>
    or([
      eb("revokedAt", "is not", null),
      and([isActive, isAway, eb("tasks.state", "!=", "waiting_machine")]),
      and([isActive, not(isAway), eb("startedAt", "is not", null), eb("tasks.state", "!=", "working")]),
      and([isActive, isNews(now)]),
    ]),
  );

export const followMachine: Duty = {
  due: (db, now) => [behindTheirMachines(db, now).select("tasks.id as taskId")],
  async carryOut(tx, taskId) {
    const machine = await behindTheirMachines(tx.db, tx.now)
      .select(["name", "revokedAt", isAway.as("isAway"), isNews(tx.now).as("isNews")])
      .where("tasks.id", "=", taskId)
      .executeTakeFirst();
    if (!machine) return;
    await tx.attempt("advance a task", async () => {
      const task = await getTask(tx.db, taskId);
      if (machine.revokedAt !== null)
        return finishTask(tx, task, "failed", `Its machine, ${machine.name}, was revoked.`);
      const state = machine.isAway ? "waiting_machine" : "working";
      if (state !== task.state) await changeTask(tx, task, { state });
      if (machine.isNews) await announceWait(tx, task, machine.name);
    });
  },
};
