import type { TRIGGER_STATES } from "../../common/api/states.ts";
import type { ProgressView } from "../../common/api/views.ts";
import { restingTaskIds } from "../calls/awaited-jobs.ts";
import { isWoken, waitsForOwner } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import { remoteOutcomeOf, remoteWorkOf } from "../tasks/remote-tasks.ts";
import { threadNameFor } from "../threads/token-threads.ts";

export interface TriggerProgress {
  /** `settled`: it and all the work it caused have been answered. `stalled`: what is left needs the owner to go on. */
  state: (typeof TRIGGER_STATES)[number];
  tasks: string[];
  /** Left out if no task only waits while a background job runs. */
  resting?: string[];
  /** Left out unless it is `working`, and nothing moves until this comes. */
  waitsFor?: ProgressView["waitsFor"];
}

/** To an `outsider`, the message of another doesn't exist. */
export async function triggerProgress(db: Db, id: string, outsider?: string): Promise<TriggerProgress> {
  const trigger = await db.selectFrom("triggers").select("threadId").where("id", "=", id).executeTakeFirst();
  if (!trigger || threadNameFor(outsider, trigger.threadId) === undefined)
    throw new Rejection("not_found", `There is no message "${id}".`);
  const remote = await remoteWorkOf(db, id);
  const causes = [id, ...remote.answers];
  const caused = db.selectFrom("taskTriggers").select("taskId").where("triggerId", "in", causes);
  const tasks = await db
    .selectFrom("tasks")
    .innerJoin("sessions", "sessions.id", "tasks.id")
    .select(["tasks.id", "tasks.state", "tasks.endedAt", "sessions.state as sessionState", "trouble", "retryAt"])
    .select("tasks.awaitsApproval")
    .where("tasks.id", "in", caused)
    .execute();
  const owing = await db
    .selectFrom("inbox")
    .innerJoin("sessions", "sessions.id", "router")
    .selectAll("sessions")
    .where((row) => row.or([row("triggerId", "in", causes), row("taskId", "in", caused)]))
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
  const live = open.filter(
    (task) => task.state !== "paused" || (task.sessionState === "active" && !waitsForOwner(task)),
  );
  const isAnswering = unsent || tended || owing.some((router) => isWoken(router) && !waitsForOwner(router));
  const moving = isAnswering || live.length > 0 || remote.open.length > 0;
  const resting = (await restingTaskIds(db)).filter((taskId) => open.some((task) => task.id === taskId));
  const waitsFor = isAnswering
    ? undefined
    : needOf([...live.filter((task) => !resting.includes(task.id)), ...remote.open]);
  return {
    state: moving ? "working" : owing.length > 0 || open.length > 0 ? "stalled" : "settled",
    tasks: tasks.map((task) => task.id),
    ...(resting.length > 0 && { resting }),
    ...(waitsFor && { waitsFor }),
  };
}

/** A bad end that the trigger's own tasks don't show: the model gave no answer, or another agent's task went wrong. */
export async function outcomeBesideTasks(db: Db, id: string): Promise<ProgressView["outcome"]> {
  const trigger = await db.selectFrom("triggers").select("outcome").where("id", "=", id).executeTakeFirst();
  return trigger?.outcome === "dropped" ? "failed" : remoteOutcomeOf(db, [id]);
}

/** What the tasks wait for, if none of them is at work. A queued one may be waiting for one of the others. */
function needOf(tasks: Pick<Row<"tasks">, "state" | "awaitsApproval">[]): ProgressView["waitsFor"] {
  const started = tasks.filter(({ state }) => state !== "queued");
  if (started.length === 0 || started.some(({ state }) => state === "working" || state === "paused")) return undefined;
  const asking = started.filter(({ state }) => state === "waiting_user");
  if (asking.length === 0) return "machine";
  return asking.some(({ awaitsApproval }) => !awaitsApproval) ? "answer" : "approval";
}
