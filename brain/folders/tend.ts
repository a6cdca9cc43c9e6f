import type { ExpressionBuilder } from "kysely";
import { PreparedSchema, SealedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { createJob, getJob, type Job } from "../machines/jobs.ts";
import { getMachine, hasTaskFolders } from "../machines/machines.ts";
import { awaitingAttachments } from "../sessions/sessions.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Tables } from "../store/tables.ts";
import type { Duty, Now } from "../tasks/duty.ts";
import { changeFolder, type Folder, holderOf, holders, inPlaceOf, isThrowaway } from "../tasks/folder-record.ts";
import { stopServers } from "../tasks/servers.ts";
import { getTask, type Task } from "../tasks/tasks.ts";
import { awaitChore, failedInGit, metPassingFault, resultOf, succeeded, wasInterrupted } from "./folder-jobs.ts";
import { landOrderOf, startLanding } from "./landing.ts";
import { afterPreparing, afterSetup, prepare } from "./preparing.ts";
import { acceptedNow, afterChanging, afterSealing, disarm, giveDueVerdict, seal, startChange } from "./review.ts";

const MAX_RETRIES = 8;
const MAX_GIT_RETRIES = 2;
/** Kept low, because the owner may need to discard the task to free space. A later verdict lists the changes again. */
const MAX_LISTING_RETRIES = 4;
/** The first wait for space on a full disk. It doubles with each retry. */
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

/**
 * Makes a duty that calls `tend` for each folder that `find` lists. A folder that can't be handled now, as on a full
 * machine, doesn't hold up the others.
 */
function tending(
  find: (db: Db, now: Now) => FolderQuery,
  tend: (tx: Tx, task: Task, folder: Folder) => Promise<unknown>,
): Duty {
  return {
    due: (db, now) => [find(db, now).select("taskId")],
    async carryOut(tx, taskId) {
      const folder = await find(tx.db, tx.now).selectAll("folders").where("taskId", "=", taskId).executeTakeFirst();
      if (folder) await tx.attempt("tend a task's folder", async () => tend(tx, await getTask(tx.db, taskId), folder));
    },
  };
}

const folders = (db: Db) =>
  db.selectFrom("folders").innerJoin("tasks", "tasks.id", "taskId").innerJoin("machines", "machines.id", "machineId");

type FolderQuery = ReturnType<typeof folders>;

/** Folders with no maintenance job, on machines that are online. */
const idle = (db: Db) => folders(db).where("jobId", "is", null).where("linkId", "is not", null);

const openJobsOf = ({ selectFrom }: ExpressionBuilder<Tables, "folders" | "tasks" | "machines">) =>
  selectFrom("jobs").select("jobs.id").whereRef("scope", "=", "taskId").where("jobs.endedAt", "is", null);

const ofEndedTasks = (db: Db) =>
  idle(db)
    .where("endedAt", "is not", null)
    .where((row) => row.not(row.exists(openJobsOf(row))));

/**
 * A clone or scratch folder is sealed even while the task's servers still run, and their later writes are left out.
 * Changes to the owner's own files must all be tracked, so a task that worked in place is sealed only after its servers
 * have ended.
 */
const readyToSeal = (db: Db) =>
  idle(db)
    .where("endedAt", "is not", null)
    .where((row) => {
      const unspared = openJobsOf(row).where((job) =>
        job.or([job("jobs.kind", "!=", "command"), job("cancel", "is not", null)]),
      );
      const isOwn = row.and([row("servesUntil", "is not", null), row("kind", "in", ["clone", "scratch"])]);
      return row.or([row.not(row.exists(openJobsOf(row))), row.and([isOwn, row.not(row.exists(unspared))])]);
    });

const serving = (db: Db) => folders(db).where("servesUntil", "is not", null);

export const stopServersInTime = tending(
  (db, now) =>
    serving(db)
      .where("servesUntil", "<=", now)
      .where("endedAt", "is not", null)
      .where((row) => row.exists(openJobsOf(row).where("jobs.kind", "=", "command").where("cancel", "is", null))),
  (tx, task) => stopServers(tx, task.id),
);

/** Puts a clone's git settings aside again once its servers end. A server could have rewritten them after the seal. */
export const afterServers = tending(
  (db) =>
    serving(db)
      .where("jobId", "is", null)
      .where((row) => row.not(row.exists(openJobsOf(row)))),
  async (tx, task, folder) => {
    await changeFolder(tx, task.id, { servesUntil: null });
    const machine = await getMachine(tx.db, task.machineId);
    if (folder.kind === "clone" && folder.state === "sealed" && machine.revokedAt === null)
      await disarm(tx, task, folder);
  },
);

export const takeInChore = tending(
  (db) =>
    folders(db)
      .where("jobId", "is not", null)
      .where(({ exists, selectFrom }) =>
        exists(
          selectFrom("jobs").select("jobs.id").whereRef("jobs.id", "=", "jobId").where("jobs.endedAt", "is not", null),
        ),
      ),
  takeIn,
);

export const prepareFolder = tending(
  (db, now) =>
    idle(db)
      .where("endedAt", "is", null)
      .where("startedAt", "is not", null)
      .where("needsUpgrade", "=", 0)
      .where("folders.state", "!=", "ready")
      .where("servesUntil", "is", null)
      .where("retryAt", "<=", now)
      // Another agent's command starts as soon as its folder is ready, and must find the attachments there.
      .where("taskId", "not in", awaitingAttachments(db))
      .where(({ or, not, exists, eb, selectFrom }) => {
        const sameCheckout = selectFrom(holders(db).as("holder"))
          .select("holder.id")
          .whereRef("holder.machineId", "=", "tasks.machineId")
          .whereRef("holder.origin", "=", "folders.origin");
        return or([eb("folders.state", "!=", "waiting"), not(exists(sameCheckout))]);
      }),
  async (tx, task, folder) => {
    // The query misses a task that holds a checkout inside or around this one.
    if (folder.state === "waiting" && (await holderOf(tx.db, task.machineId, folder.origin))) return;
    await prepare(tx, task, folder);
  },
);

export const sealFolder = tending(
  (db, now) =>
    readyToSeal(db)
      .where("folders.state", "in", ["unprepared", "waiting", "ready"])
      .where((row) =>
        row.or([
          row.and([row("needsUpgrade", "=", 0), row("retryAt", "<=", now)]),
          // Sealing these folders needs no job.
          row("folders.state", "!=", "ready"),
          row("kind", "is", null),
          row.and([row("kind", "=", "plain"), row("inPlace", "is", null)]),
        ]),
      ),
  async (tx, task, folder) => {
    if (!folder.kind || (folder.kind === "plain" && !folder.inPlace) || isThrowaway(task, folder))
      await changeFolder(tx, task.id, { state: "sealed", removeAt: tx.now });
    // The task ended while it was moving to another folder, and may have changes in the old one.
    else if (folder.state !== "ready" && inPlaceOf(folder)?.isMoving)
      await changeFolder(tx, task.id, { state: "ready", inPlace: "{}" });
    // The task was sent back but never restarted, so its changes are the same as before.
    else if (folder.state !== "ready") {
      const isTaken = folder.kind === "clone" && folder.inCheckout;
      const review = isTaken ? acceptedNow(tx) : ({ review: "pending" } as const);
      await changeFolder(tx, task.id, { state: "sealed", ...review });
    } else await seal(tx, task, folder);
  },
);

export const removeFolder = tending(
  (db, now) => ofEndedTasks(db).where("folders.state", "=", "sealed").where("removeAt", "<=", now),
  remove,
);

async function takeIn(tx: Tx, task: Task, folder: Folder): Promise<void> {
  const job = await getJob(tx.db, folder.jobId ?? "");
  await changeFolder(tx, task.id, { chore: null, jobId: null, landOrder: null, retries: 0 });
  if (folder.retries < MAX_RETRIES && (await tryAgain(tx, task, folder, job)))
    return changeFolder(tx, task.id, { retries: folder.retries + 1 });
  if (folder.chore === "setup") return afterSetup(tx, task, folder, job);
  if (folder.chore === "prepare") return afterPreparing(tx, task, folder, job);
  if (folder.chore === "seal") return afterSealing(tx, task, folder, job).then(() => giveDueVerdict(tx, task));
  if (folder.chore !== "remove") return afterChanging(tx, task, folder, job);
  // A scratch folder that wasn't removed may hold an outsider's files. Keeping the notice tells `prepare` so.
  const notice = folder.kind === "scratch" && !succeeded(job) ? folder.notice : null;
  if (task.endedAt === null) return changeFolder(tx, task.id, { ...GONE, state: "unprepared", notice });
  await changeFolder(tx, task.id, succeeded(job) ? GONE : { removeAt: tx.now + RETRY_REMOVAL_MS });
}

/** Returns whether an interrupted job will be retried. All of the folder program's work is safe to repeat. */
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
  // The next check of the folders restarts these jobs, once the machine is online.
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
