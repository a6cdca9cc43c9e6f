/** Starts the jobs that run a machine's folder program, and interprets their results. */
import { type DescMessage, fromJsonString, type MessageInitShape, type MessageShape } from "@bufbuild/protobuf";
import { tellsOfFullDisk } from "../../common/full-disk.ts";
import { FolderKind, type FolderWorkSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import type { Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import { TIMED_OUT } from "../../common/limits.ts";
import { createJob, type Job } from "../machines/jobs.ts";
import { storedPieces } from "../machines/output.ts";
import type { Tx } from "../store/store.ts";
import type { Chore } from "../store/tables.ts";
import { changeFolder } from "../tasks/folder-record.ts";
import type { Task } from "../tasks/tasks.ts";

const MAX_COMPLAINT_LENGTH = 1500;
/** A shell reports death by a signal as an exit code of this plus the signal's number. */
const SIGNALLED = 128;
const NO_KEEPER = /keeper (kept failing|couldn't start)/;

export const WIRE_KINDS = {
  clone: FolderKind.CLONE,
  in_place: FolderKind.IN_PLACE,
  plain: FolderKind.PLAIN,
  scratch: FolderKind.SCRATCH,
} as const;

interface FolderJob {
  /** Describes the job to the owner. */
  summary: string;
  /** The folder in which the job starts. */
  folder: string;
  reach: Reach;
  work: MessageInitShape<typeof FolderWorkSchema>["work"];
}

export function startFolderJob(tx: Tx, { id, machineId, trust }: Task, { work, ...job }: FolderJob): Promise<Job> {
  const operation = { case: "folderWork", value: { work } } as const;
  return createJob(tx, { ...job, machineId, trust, scope: id, isChore: true, operation });
}

/** Records `job` as the folder's maintenance job (its `chore`). A folder has only one at a time. */
export async function awaitChore(tx: Tx, chore: Chore, job: Job): Promise<Job> {
  await changeFolder(tx, job.scope, { chore, jobId: job.id });
  return job;
}

const printed = (job: Job) => Buffer.concat(storedPieces(job).map(({ data }) => data)).toString();

export const succeeded = ({ state, exitCode }: Job) => state === "exited" && exitCode === 0;

/** Returns undefined if the job failed, or if its output was lost to a full disk or a power cut. */
export function resultOf<Schema extends DescMessage>(schema: Schema, job: Job): MessageShape<Schema> | undefined {
  try {
    return succeeded(job) ? fromJsonString(schema, printed(job), { ignoreUnknownFields: true }) : undefined;
  } catch {
    return undefined;
  }
}

/** Explains why a job has no result. */
export function complaintOf(job: Job): string {
  if (succeeded(job)) return job.reason || `The output of its job ${job.id} is incomplete.`;
  const remarks = printed(job).trim().slice(-MAX_COMPLAINT_LENGTH);
  return [remarks, job.reason].filter(Boolean).join("\n") || `Its job ${job.id} ended as ${job.state}.`;
}

/** Whether a crash, a shutdown or a restore ended the job, as opposed to the job itself or the owner. */
export function wasInterrupted({ state, exitCode, cancel, reason }: Job): boolean {
  if (cancel === "stop") return false;
  if (state === "stopped") return !reason?.startsWith(TIMED_OUT);
  return state === "lost" || (state === "expired" && cancel === "expire") || (exitCode ?? 0) > SIGNALLED;
}

/** Whether git itself failed. Its message doesn't always show if the cause is temporary, as a full disk is. */
export const failedInGit = (job: Job) =>
  job.state === "exited" && !succeeded(job) && /^(fatal|error): /m.test(complaintOf(job));

/**
 * Whether the job failed for a cause that is often temporary: a full disk, or a keeper that exited before taking the
 * job.
 */
export const metPassingFault = (job: Job) =>
  !succeeded(job) && job.cancel !== "stop" && (tellsOfFullDisk(complaintOf(job)) || NO_KEEPER.test(job.reason ?? ""));
