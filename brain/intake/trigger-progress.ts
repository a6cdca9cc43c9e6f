import type { TRIGGER_STATES } from "../../common/api/states.ts";
import { restingTaskIds } from "../calls/awaited-jobs.ts";
import { isWoken, waitsForOwner } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db } from "../store/store.ts";
import { threadNameFor } from "../threads/token-threads.ts";

export interface TriggerProgress {
  /** `settled`: it and all the work it caused have been answered. `stalled`: what is left needs the owner to go on. */
  state: (typeof TRIGGER_STATES)[number];
  tasks: string[];
  /** Left out if no task only waits while a background job runs. */
  resting?: string[];
}

/** To an `outsider`, the message of another doesn't exist. */
export async function triggerProgress(db: Db, id: string, outsider?: string): Promise<TriggerProgress> {
  const trigger = await db.selectFrom("triggers").select("threadId").where("id", "=", id).executeTakeFirst();
  if (!trigger || threadNameFor(outsider, trigger.threadId) === undefined)
    throw new Rejection("not_found", `There is no message "${id}".`);
  const caused = db.selectFrom("taskTriggers").select("taskId").where("triggerId", "=", id);
  const tasks = await db
    .selectFrom("tasks")
    .innerJoin("sessions", "sessions.id", "tasks.id")
    .select(["tasks.id", "tasks.state", "tasks.endedAt", "sessions.state as sessionState", "trouble", "retryAt"])
    .where("tasks.id", "in", caused)
    .execute();
  const owing = await db
    .selectFrom("inbox")
    .innerJoin("sessions", "sessions.id", "router")
    .selectAll("sessions")
    .where((row) => row.or([row("triggerId", "=", id), row("taskId", "in", caused)]))
    .execute();
  const unsent = await db
    .selectFrom("outbox")
    .select("id")
    .where("state", "=", "waiting")
    .where("threadId", "=", trigger.threadId)
    .executeTakeFirst();

  const tended = await db
    .selectFrom("folders")
    .innerJoin("tasks", "tasks.id", "taskId")
    .innerJoin("machines", "machines.id", "tasks.machineId")
    .leftJoin("jobs", "jobs.id", "jobId")
    .select("taskId")
    .where("taskId", "in", caused)
    .where("tasks.endedAt", "is not", null)
    .where("linkId", "is not", null)
    .where("needsUpgrade", "=", 0)
    .where((row) =>
      row.or([
        row.and([
          row("folders.state", "=", "ready"),
          row.or([row("inPlace", "is", null), row("servesUntil", "is", null), row("dueVerdict", "is not", null)]),
        ]),
        row("chore", "in", ["seal", "apply", "undo"]),
      ]),
    )
    .where("jobs.state", "is distinct from", "awaiting_approval")
    .executeTakeFirst();

  const open = tasks.filter(({ endedAt }) => endedAt === null);
  const moving =
    unsent ||
    tended ||
    open.some((task) => task.state !== "paused" || (task.sessionState === "active" && !waitsForOwner(task))) ||
    owing.some((router) => isWoken(router) && !waitsForOwner(router));
  const resting = (await restingTaskIds(db)).filter((taskId) => open.some((task) => task.id === taskId));
  return {
    state: moving ? "working" : owing.length > 0 || open.length > 0 ? "stalled" : "settled",
    tasks: tasks.map((task) => task.id),
    ...(resting.length > 0 && { resting }),
  };
}
