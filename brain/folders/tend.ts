import { PreparedSchema, SealedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { createJob, getJob, type Job } from "../machines/jobs.ts";
import { getMachine, hasTaskFolders } from "../machines/machines.ts";
import { awaitingAttachments } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import { changeFolder, type Folder, holderOf, inPlaceOf, isThrowaway } from "../tasks/folder-record.ts";
import { getTask, type Task } from "../tasks/tasks.ts";
import { awaitChore, failedInGit, metPassingFault, resultOf, succeeded, wasInterrupted } from "./folder-jobs.ts";
import { landOrderOf, startLanding } from "./landing.ts";
import { afterPreparing, afterSetup, prepare } from "./preparing.ts";
import { acceptedNow, afterChanging, afterSealing, seal, startChange } from "./review.ts";
import { announceUpgradeWaits } from "./upgrade-wait.ts";

const MAX_RETRIES = 8;
const MAX_GIT_RETRIES = 2;
/** Few, because the owner may need to discard the task to make room. A later verdict lists the changes again. */
const MAX_LISTING_RETRIES = 4;
/** The wait for room on a full disk. It doubles each time. */
const FIRST_PAUSE_MS = 1000;
const RETRY_REMOVAL_MS = 24 * 60 * 60_000;
const GONE = {
  state: "removed",
  removeAt: null,
  notice: null,
  clone: null,
  inPlace: null,
  landings: 0,
  inCheckout: 0,
} as const;

export async function takeInChores(tx: Tx): Promise<void> {
  const done = await tx.db
    .selectFrom("folders")
    .innerJoin("jobs", "jobs.id", "jobId")
    .selectAll("folders")
    .select("jobs.id as ended")
    .where("jobs.endedAt", "is not", null)
    .execute();
  await forEach(tx, done, (task, folder) => takeIn(tx, task, folder, folder.ended));
}

/** A folder that can't be tended now, as on a machine that takes no more jobs, holds up no other. */
async function forEach<Row extends Folder>(tx: Tx, folders: Row[], tend: (task: Task, folder: Row) => Promise<void>) {
  for (const folder of folders)
    await tx.attempt("tend a task's folder", async () => tend(await getTask(tx.db, folder.taskId), folder));
}

/** Takes in the chores that have ended, and starts those that are due on machines that are online. */
export async function tendFolders(tx: Tx): Promise<void> {
  await takeInChores(tx);
  await tx.attempt("say that a daemon is too old", () => announceUpgradeWaits(tx));
  const idle = tx.db
    .selectFrom("folders")
    .innerJoin("tasks", "tasks.id", "taskId")
    .innerJoin("machines", "machines.id", "machineId")
    .selectAll("folders")
    .select("needsUpgrade")
    .where("jobId", "is", null)
    // Another agent's command starts as soon as its folder is ready, and must find the attachments there.
    .where((row) => row.or([row("endedAt", "is not", null), row("taskId", "not in", awaitingAttachments(tx.db))]))
    .where("linkId", "is not", null)
    .orderBy("tasks.createdAt");
  const starting = idle.where("endedAt", "is", null).where("startedAt", "is not", null).where("needsUpgrade", "=", 0);
  const unready = await starting.where("folders.state", "!=", "ready").where("retryAt", "<=", tx.now).execute();
  await forEach(tx, unready, async (task, folder) => {
    if (folder.state === "waiting" && (await holderOf(tx.db, task.machineId, folder.origin))) return;
    await prepare(tx, task, folder);
  });

  const busy = tx.db.selectFrom("jobs").select("scope").where("endedAt", "is", null);
  const ended = idle.where("endedAt", "is not", null).where("taskId", "not in", busy);
  const unsealed = await ended.where("folders.state", "in", ["unprepared", "waiting", "ready"]).execute();
  await forEach(tx, unsealed, async (task, folder) => {
    if (!folder.kind || (folder.kind === "plain" && !folder.inPlace) || isThrowaway(task, folder))
      await changeFolder(tx, task.id, { state: "sealed", removeAt: tx.now });
    // It ended while it was moving to another folder, and may have changes in the one that it had.
    else if (folder.state !== "ready" && inPlaceOf(folder)?.isMoving)
      await changeFolder(tx, task.id, { state: "ready", inPlace: "{}" });
    // It was sent back and never began again, so its changes are those from before.
    else if (folder.state !== "ready") {
      const isTaken = folder.kind === "clone" && folder.inCheckout;
      const review = isTaken ? acceptedNow(tx) : ({ review: "pending" } as const);
      await changeFolder(tx, task.id, { state: "sealed", ...review });
    } else if (!folder.needsUpgrade && folder.retryAt <= tx.now) await seal(tx, task, folder);
  });
  const expired = await ended.where("folders.state", "=", "sealed").where("removeAt", "<=", tx.now).execute();
  await forEach(tx, expired, (task) => remove(tx, task));
}

async function takeIn(tx: Tx, task: Task, folder: Folder, jobId: string): Promise<void> {
  const job = await getJob(tx.db, jobId);
  await changeFolder(tx, task.id, { chore: null, jobId: null, landOrder: null, retries: 0 });
  if (folder.retries < MAX_RETRIES && (await tryAgain(tx, task, folder, job)))
    return changeFolder(tx, task.id, { retries: folder.retries + 1 });
  if (folder.chore === "setup") return afterSetup(tx, task, folder, job);
  if (folder.chore === "prepare") return afterPreparing(tx, task, folder, job);
  if (folder.chore === "seal") return afterSealing(tx, task, folder, job);
  if (folder.chore !== "remove") return afterChanging(tx, task, folder, job);
  if (task.endedAt === null) return changeFolder(tx, task.id, { ...GONE, state: "unprepared" });
  await changeFolder(tx, task.id, succeeded(job) ? GONE : { removeAt: tx.now + RETRY_REMOVAL_MS });
}

/** All of the folder program's work is safe to repeat. Returns whether a job that was cut short will be. */
async function tryAgain(tx: Tx, task: Task, folder: Folder, job: Job): Promise<boolean> {
  const { chore, state } = folder;
  const schema = chore === "prepare" ? PreparedSchema : chore === "seal" ? SealedSchema : undefined;
  const lostItsResult = schema && succeeded(job) && !resultOf(schema, job);
  const mayPass = lostItsResult || metPassingFault(job) || (failedInGit(job) && folder.retries < MAX_GIT_RETRIES);
  const isLastListing = chore === "seal" && state === "ready" && task.endedAt !== null;
  const waitsForRoom = isLastListing && metPassingFault(job) && folder.retries < MAX_LISTING_RETRIES;
  if ((chore === "prepare" && task.endedAt === null && mayPass) || waitsForRoom) {
    await changeFolder(tx, task.id, { retryAt: tx.now + FIRST_PAUSE_MS * 2 ** folder.retries });
    return true;
  }
  if (!wasInterrupted(job) && !lostItsResult) return false;
  // The next look at the folders starts these again, once the machine is online.
  if (chore === "prepare") return task.endedAt === null;
  if (isLastListing || (chore === "remove" && task.endedAt !== null)) return true;

  const { needsUpgrade, revokedAt } = await getMachine(tx.db, task.machineId);
  if (needsUpgrade || revokedAt !== null || chore === "setup" || chore === "remove") return false;
  const order = landOrderOf(folder);
  if (order) await startLanding(tx, task, folder, order);
  else if (chore === "apply" || chore === "undo") await startChange(tx, task, folder, chore);
  else await seal(tx, task, folder);
  return true;
}

async function remove(tx: Tx, { id, machineId, trust, startedAt }: Task): Promise<void> {
  if (startedAt === null || !hasTaskFolders(await getMachine(tx.db, machineId))) return changeFolder(tx, id, GONE);
  const job = { machineId, trust, scope: id, summary: "the task's folder", isChore: true };
  await awaitChore(tx, "remove", await createJob(tx, { ...job, operation: { case: "discard", value: {} } }));
}
