import { sql } from "kysely";
import { createJob, getJob, type Job, type NewJob, type Operation, openJobs } from "../machines/jobs.ts";
import type { CallRef } from "../sessions/events.ts";
import { append } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import type { Duty, Now } from "../tasks/duty.ts";
import { getFolder, profileOf, workplaceOf } from "../tasks/folder-record.ts";
import { presetOf } from "../tasks/presets.ts";
import { getTask } from "../tasks/tasks.ts";
import { blockedJobIds, countRefusal } from "./approval-waits.ts";
import { commandEndText, cuedText, overdueText, resultText } from "./job-text.ts";
import { awaited, awaitedJobsOf, tasksWithErrands } from "./open-calls.ts";
import { isProgramsCall, OF_PROGRAM, settleCall, turnOf, waitingCall } from "./programs/inputs.ts";
import { commandValue, isStoredWhole, settlementOf } from "./programs/job-values.ts";
import type { Reader } from "./results/reader.ts";
import { logResult, pendingOfTurn } from "./turn-results.ts";

/** A Worker's jobs, from the call that makes one to the event that tells of its end. */

/** A machine that is just back gets this long to report what ended while it was away. */
const CATCH_UP_MS = 2000;
/** After input, how long a command gets to respond before the Worker is shown its output. */
const RESPONSE_MS = 2000;
const TELL = "tell a Worker of its job";

export interface Waiting {
  background?: boolean;
  awaitsCue?: boolean;
  overdueAfterMs?: number | undefined;
  reader?: Reader;
  summary?: string;
  /** The owner wrote the command in their settings. */
  isOwnersCommand?: boolean | undefined;
}

/** A job in the task's folder and under its preset, of which the Worker hears nothing. */
export async function createTaskJob(
  tx: Tx,
  taskId: string,
  {
    isOwnersCommand,
    ...job
  }: Pick<NewJob, "operation" | "summary" | "waitsFor" | "isChore"> & Pick<Waiting, "isOwnersCommand">,
): Promise<Job> {
  const task = await getTask(tx.db, taskId);
  const { machineId, trust } = task;
  const { profile } = presetOf(task);
  const command = job.operation.case === "command" ? job.operation.value : undefined;
  if (task.isAhead && (command?.secrets?.length || command?.profile))
    throw new Rejection("forbidden", "A task that works ahead has no secrets, and stays in the sandbox.");
  if (profile && command?.profile) throw new Rejection("forbidden", `This task keeps to the profile "${profile}".`);
  const folder = await getFolder(tx.db, taskId);
  return createJob(tx, {
    ...job,
    ...(await workplaceOf(tx.db, task, folder, isOwnersCommand)),
    machineId,
    trust,
    profile: profileOf(task, folder),
    scope: taskId,
  });
}

const directJobs = (db: Db, taskId: string) =>
  openJobs(db)
    .innerJoin("awaitedJobs", "jobId", "id")
    .where("taskId", "=", taskId)
    .where("callIndex", "!=", OF_PROGRAM);

/**
 * A call goes behind the turn's previous job, and behind a change to a file that an earlier turn left unfinished.
 * A program orders its calls itself, and one that fails skips no other.
 */
export async function jobAhead(db: Db, taskId: string, call: CallRef): Promise<string | undefined> {
  if (isProgramsCall(call)) return undefined;
  const ahead = await directJobs(db, taskId)
    .where((row) => row.or([row("replySeq", "=", call.reply), row("kind", "in", ["write", "edit"])]))
    .executeTakeFirst();
  return ahead?.id;
}

/** The Worker's last change to a file, if that is unfinished. */
export const changeAhead = async (db: Db, taskId: string) =>
  (await directJobs(db, taskId).where("kind", "in", ["write", "edit"]).executeTakeFirst())?.id;

export async function startTaskJob(
  tx: Tx,
  taskId: string,
  call: CallRef,
  operation: Operation,
  waiting: Waiting = {},
): Promise<Job> {
  const waitsFor = await jobAhead(tx.db, taskId, call);
  const job = await createTaskJob(tx, taskId, {
    operation,
    summary: waiting.summary,
    waitsFor,
    isOwnersCommand: waiting.isOwnersCommand,
  });
  await tx.db
    .insertInto("awaitedJobs")
    .values({
      jobId: job.id,
      taskId,
      replySeq: call.reply,
      callIndex: call.index,
      background: waiting.background ? 1 : 0,
      awaitsCue: waiting.awaitsCue ? 1 : 0,
      reader: waiting.reader && JSON.stringify(waiting.reader),
      overdueAfterMs: waiting.overdueAfterMs ?? null,
      expectedMs: waiting.overdueAfterMs ?? null,
    })
    .execute();
  return job;
}

/** One of the task's own commands. A Worker can't reach another's. */
export async function getTaskCommand(db: Db, taskId: string, id: string): Promise<Job> {
  const commands = db.selectFrom("jobs").select("id").where("scope", "=", taskId).where("kind", "=", "command");
  const found = await commands.where("id", "in", [id, `job_${id}`]).executeTakeFirst();
  if (found) return getJob(db, found.id);
  const running = (await commands.where("endedAt", "is", null).limit(20).execute()).map((job) => job.id);
  throw new Rejection("not_found", `You started no job "${id}". Still running: ${running.join(", ") || "none"}.`);
}

/** The tasks whose Workers sleep with only background jobs running. With a server, that may last for days. */
export function restingTasks(db: Db) {
  const withJobs = (background: 0 | 1) =>
    db.selectFrom("awaitedJobs").select("taskId").where("background", "=", background);
  return db
    .selectFrom("sessions")
    .select("id")
    .where("id", "in", withJobs(1))
    .where("id", "not in", withJobs(0))
    .where("id", "not in", tasksWithErrands(db))
    .whereRef("wokenSeq", "<=", "readSeq");
}

export const restingTaskIds = async (db: Db) => (await restingTasks(db).execute()).map(({ id }) => id);

/** Shows the Worker a foreground command's output shortly, unless it ends first. */
export async function lookAgainSoon(tx: Tx, { id, startedAt }: Job): Promise<void> {
  const overdueAfterMs = tx.now - (startedAt ?? tx.now) + RESPONSE_MS;
  await tx.db
    .updateTable("awaitedJobs")
    .set({ overdueAfterMs })
    .where("jobId", "=", id)
    .where("background", "=", 0)
    .execute();
}

function unblocked(db: Db) {
  return awaited(db).innerJoin("machines", "machines.id", "jobs.machineId").where("jobId", "not in", blockedJobIds(db));
}

/** Those whose end is due to be told. */
export function endedJobs(db: Db) {
  return unblocked(db)
    .where("endedAt", "is not", null)
    .where((row) => row.or([row("state", "!=", "expired"), row("linkId", "is not", null)]));
}

/** Returns whether the job was still awaited. */
export async function stopAwaiting(tx: Tx, row: Row<"awaitedJobs">, job: Job): Promise<boolean> {
  const was = await tx.db.deleteFrom("awaitedJobs").where("jobId", "=", job.id).returning("jobId").executeTakeFirst();
  if (was) await countRefusal(tx, row.taskId, job.state === "denied" ? await turnOf(tx, row) : row.replySeq, job);
  return was !== undefined;
}

const plainEnds = (db: Db) => endedJobs(db).where("reader", "is", null);

export const tellOfEnds: Duty = {
  due: (db) => [plainEnds(db)],
  async carryOut(tx, taskId) {
    for (const row of await plainEnds(tx.db).where("taskId", "=", taskId).orderBy("createdAt").execute())
      await tx.attempt(TELL, async () => tellEnd(tx, row, await getJob(tx.db, row.jobId)));
  },
};

/** The job has exited, its result needs no reader, and neither it nor its task waits for anything else. */
const IS_PLAIN = sql<number>`case when jobs.state = 'exited' and reader is null
  and not exists (select 1 from approvals where approvals.job_id = jobs.id and settled_at is null)
  and exists (select 1 from tasks where tasks.id = awaited_jobs.task_id and tasks.state = 'working' and awaits_approval = 0)
  then 1 else 0 end`;

/**
 * For the transaction that records a machine's reports. Usually all that the Worker waits for has exited, and it is told at
 * once. Otherwise this does nothing and returns false, and the task's duties must be looked at.
 */
export async function tellOfPlainEnds(tx: Tx, machineId: string, taskId: string): Promise<boolean> {
  const rows = await awaited(tx.db)
    .select(["machineId", IS_PLAIN.as("isPlain")])
    .where("taskId", "=", taskId)
    .orderBy("createdAt")
    .execute();
  if (rows.length === 0 || !rows.every((row) => row.isPlain && row.machineId === machineId)) return false;
  for (const row of rows) await tx.attempt(TELL, async () => tellEnd(tx, row, await getJob(tx.db, row.jobId)));
  return true;
}

const cuedJobs = (db: Db) =>
  unblocked(db)
    .where("awaitsCue", "=", 1)
    .where("cued", "=", 1)
    .where("endedAt", "is", null)
    .where("cancel", "is", null);

/** A command that has printed what it was watched for moves to the background. */
export const tellOfCues: Duty = {
  due: (db) => [cuedJobs(db)],
  async carryOut(tx, taskId) {
    for (const row of await cuedJobs(tx.db).where("taskId", "=", taskId).orderBy("createdAt").execute())
      await tx.attempt(TELL, async () => {
        const { jobId, replySeq } = row;
        await tx.db
          .updateTable("awaitedJobs")
          .set({ awaitsCue: 0, background: 1, overdueAfterMs: null })
          .where("jobId", "=", jobId)
          .execute();
        const [job, call] = [await getJob(tx.db, jobId), await waitingCall(tx, row)];
        if (call) return settleCall(tx, call, { value: commandValue(job) });
        const text = cuedText(job);
        const canWait = (await pendingOfTurn(tx.db, taskId, replySeq)).commands > 0;
        await logResult(tx, { taskId, replySeq }, { kind: "input", source: "job", text }, { canWait });
      });
  },
};

/** No job is overdue while its machine is away. */
const overdueJobs = (db: Db, now: Now) =>
  unblocked(db)
    .where("endedAt", "is", null)
    .where("state", "=", "running")
    .where("cancel", "is", null)
    .where("linkId", "is not", null)
    .where((row) => row(row("presenceAt", "+", CATCH_UP_MS), "<=", now))
    .where((row) => row(row("startedAt", "+", row.ref("overdueAfterMs")), "<=", now));

export const tellOfOverdueJobs: Duty = {
  due: (db, now) => [overdueJobs(db, now)],
  async carryOut(tx, taskId) {
    for (const { jobId } of await overdueJobs(tx.db, tx.now)
      .where("taskId", "=", taskId)
      .orderBy("createdAt")
      .execute())
      await tx.attempt(TELL, async () => {
        const job = await getJob(tx.db, jobId);
        const elapsedMs = tx.now - (job.startedAt ?? tx.now);
        await tx.db
          .updateTable("awaitedJobs")
          .set({ overdueAfterMs: 2 * elapsedMs })
          .where("jobId", "=", jobId)
          .execute();
        await append(tx, taskId, { kind: "input", source: "job", text: overdueText(job, elapsedMs) }, "waking");
      });
  },
};

/** That a change went through can wait for the end of the command that checks it, or for the owner's answer. */
async function tellEnd(tx: Tx, row: Row<"awaitedJobs">, job: Job): Promise<void> {
  const { taskId, replySeq, callIndex } = row;
  const waiting = await waitingCall(tx, row);
  if (waiting && job.kind === "command" && job.state === "exited" && !isStoredWhole(job))
    return readLater(tx, row, { as: "output" });
  await stopAwaiting(tx, row, job);
  if (waiting) return settleCall(tx, waiting, settlementOf(job));
  if (job.kind === "command") return logResult(tx, row, { kind: "input", source: "job", text: commandEndText(job) });

  const rest = await awaitedJobsOf(tx.db, taskId);
  const commandsDue = rest.filter(({ kind, background }) => kind === "command" && !background);
  const isError = job.state !== "exited";
  const isChange = job.kind === "write" || job.kind === "edit";
  const isFollowed =
    job.kind === "input"
      ? commandsDue.length > 0
      : isChange && (commandsDue.some((other) => other.replySeq >= replySeq) || (await awaitsAnswer(tx.db, taskId)));
  const call = { reply: replySeq, index: callIndex };
  await logResult(
    tx,
    row,
    { kind: "result", call, text: resultText(job), isError },
    { canWait: isFollowed && !isError },
  );
}

/** Leaves an ended job to the collector. */
async function readLater(tx: Tx, { jobId, taskId }: Row<"awaitedJobs">, reader: Reader): Promise<void> {
  await tx.db
    .updateTable("awaitedJobs")
    .set({ reader: JSON.stringify(reader) })
    .where("jobId", "=", jobId)
    .execute();
  tx.hint(`task:${taskId}`);
}

async function awaitsAnswer(db: Db, taskId: string): Promise<boolean> {
  const { state, awaitsApproval } = await getTask(db, taskId);
  return state === "waiting_user" && !awaitsApproval;
}
