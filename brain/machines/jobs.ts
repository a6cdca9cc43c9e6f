import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { sql } from "kysely";
import type { OPEN_JOB_STATES } from "../../common/api/states.ts";
import {
  type Clone,
  type Job as JobMessage,
  JobSchema,
  type Reach,
  Trust as WireTrust,
} from "../../common/gen/farhand/v1/job_pb.ts";
import { MAX_COMMAND_BYTES, MAX_FRAME_BYTES, MAX_SUMMARY_LENGTH } from "../../common/limits.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { JobState, Row, Trust } from "../store/tables.ts";
import { type Machine, markRevoked } from "./machines.ts";

/**
 * The life cycle of a job in the brain's rows. Every change is a compare-and-set, and the first recorded end is final.
 */

/** The owner's own commands share this scope, as a task's commands share the task's. */
export const DIRECT_SCOPE = "direct";
export const MAX_TIMEOUT_SECONDS = 30 * 24 * 60 * 60;
export const MAX_OPEN_JOBS_PER_MACHINE = 1000;
const MAX_JOB_BYTES = MAX_FRAME_BYTES / 2;
const UNOFFERED_LIFE_MS = 24 * 60 * 60_000;
/**
 * A program's job waits longer for its machine. A Worker can start a job again, but a half-run program is hard to
 * resume.
 */
const PROGRAM_WAIT_MS = 7 * UNOFFERED_LIFE_MS;

export type Job = Row<"jobs">;
export type Operation = NonNullable<Exclude<MessageInitShape<typeof JobSchema>["operation"], { case: undefined }>>;

/** A report of an end also brings the job's last output, and may be the first news of its start. */
type LastNews = Pick<Job, "offeredAt" | "startedAt" | "cued" | "outputSize" | "outputAt" | "outputHead" | "outputTail">;

export interface JobEnd extends Partial<LastNews> {
  state: Exclude<JobState, (typeof OPEN_JOB_STATES)[number]>;
  exitCode?: number | null;
  reason?: string | null;
}

export interface NewJob {
  machineId: string;
  operation: Operation;
  trust: Trust;
  scope: string;
  folder?: string;
  reach?: Reach | undefined;
  clone?: Pick<Clone, "name" | "original" | "readable">;
  profile?: string | undefined;
  /** For a job that code created: what it is for. */
  summary?: string | undefined;
  isChore?: boolean;
  /**
   * The job carries a person's keystrokes or terminal size. It is stored with `isChore`, and left out of the feed and
   * the list of jobs.
   */
  typed?: boolean;
  /** An open job of the same machine that must first start, if it is a command, or else finish. */
  waitsFor?: string | undefined;
}

export async function createJob(
  tx: Tx,
  { machineId, trust, waitsFor, summary, isChore, ...given }: NewJob,
): Promise<Job> {
  const id = newId("job");
  const message = create(JobSchema, {
    ...given,
    trust: trust === "owner" ? WireTrust.OWNER : WireTrust.OUTSIDER,
  });
  const spec = toBinary(JobSchema, message);
  checkSendable(message, spec);
  const ofMachine = tx.db.selectFrom("jobs").where("machineId", "=", machineId);
  const { open, newest } = await tx.db
    .selectNoFrom([
      ofMachine
        .select((row) => row.fn.countAll<number>().as("open"))
        .where("endedAt", "is", null)
        // Without this, SQLite reads every job that the machine ever had, and not the index of open ones.
        .groupBy("machineId")
        .as("open"),
      ofMachine.select("createdAt").orderBy("createdAt", "desc").limit(1).as("newest"),
    ])
    .executeTakeFirstOrThrow();
  if ((open ?? 0) >= MAX_OPEN_JOBS_PER_MACHINE) {
    throw new Rejection(
      "too_many",
      `The machine already has ${open} jobs waiting or running. Stop some, or let them end.`,
    );
  }
  // A clock that was set back must not put a new job under the machine's floor, where it would be answered `lost`.
  const createdAt = Math.max(tx.now, (newest ?? 0) + 1);

  const job = await tx.db
    .insertInto("jobs")
    .values({
      id,
      machineId,
      scope: given.scope,
      kind: given.operation.case,
      isChore: isChore || given.typed ? 1 : 0,
      summary: shortened(summary ?? subjectOf(message)),
      spec,
      state: "queued",
      createdAt,
      waitsFor,
    })
    .returningAll()
    .executeTakeFirstOrThrow();
  publishJob(tx, job);
  tx.hint(`machine:${machineId}`);
  return job;
}

function checkSendable({ operation }: JobMessage, spec: Uint8Array): void {
  if (spec.length > MAX_JOB_BYTES) throw new Rejection("invalid", `A job may hold at most ${MAX_JOB_BYTES} bytes.`);
  if (operation.case !== "command") return;
  if (operation.value.line.includes("\0")) throw new Rejection("invalid", "A command can't hold a NUL character.");
  if (Buffer.byteLength(operation.value.line) > MAX_COMMAND_BYTES) {
    throw new Rejection("invalid", `A command may be at most ${MAX_COMMAND_BYTES} bytes. Put a longer one in a file.`);
  }
}

function subjectOf({ operation: { value } }: JobMessage): string {
  return !value
    ? ""
    : "line" in value
      ? value.line
      : "path" in value
        ? value.path
        : "jobId" in value
          ? value.jobId
          : "";
}

function shortened(subject: string): string {
  return subject.length > MAX_SUMMARY_LENGTH ? `${subject.slice(0, MAX_SUMMARY_LENGTH - 1)}…` : subject;
}

export function findJob(db: Db, id: string): Promise<Job | undefined> {
  return db.selectFrom("jobs").selectAll().where("id", "=", id).executeTakeFirst();
}

export async function getJob(db: Db, id: string): Promise<Job> {
  const job = await findJob(db, id);
  if (!job) throw new Rejection("not_found", `There is no job "${id}".`);
  return job;
}

export function publishJob(tx: Tx, { id, scope, kind, summary, state, exitCode, isChore }: Job): void {
  tx.hint(`job:${id}`);
  if (isChore && (kind === "input" || kind === "resize")) return;
  tx.publish({
    type: "job",
    id,
    scope,
    kind,
    summary,
    state,
    exitCode: exitCode ?? undefined,
    chore: isChore === 1 || undefined,
  });
}

/**
 * Does nothing if the job has already ended. If a write or edit didn't go through, the jobs that wait for it fail too.
 */
export async function endJob(tx: Tx, id: string, end: JobEnd, skipFollowers = false): Promise<void> {
  const job = await tx.db
    .updateTable("jobs")
    // Keep a command's whole spec on record. Other specs, which may hold a file's content, are dropped.
    .set({ ...end, endedAt: tx.now, spec: sql`case when kind = 'command' then spec end` })
    .where("id", "=", id)
    .where("endedAt", "is", null)
    .returningAll()
    .executeTakeFirst();
  if (!job) return;
  publishJob(tx, job);
  if (job.scope !== DIRECT_SCOPE) tx.hint(`task:${job.scope}`);
  if (!skipFollowers && (end.state === "exited" || (job.kind !== "write" && job.kind !== "edit"))) {
    return releaseFollowers(tx, job);
  }
  const followers = await tx.db.selectFrom("jobs").select("id").where("waitsFor", "=", id).execute();
  for (const follower of followers) {
    await endJob(
      tx,
      follower.id,
      { state: "failed", reason: "Not run, because a write or edit before it failed." },
      true,
    );
  }
}

/** The jobs that waited for this job now wait for whatever it waited for, if anything. */
export async function releaseFollowers(tx: Tx, { id, machineId, waitsFor }: Job): Promise<void> {
  const { numUpdatedRows } = await tx.db
    .updateTable("jobs")
    .set({ waitsFor })
    .where("waitsFor", "=", id)
    .where("endedAt", "is", null)
    .executeTakeFirst();
  if (numUpdatedRows > 0) tx.hint(`machine:${machineId}`);
}

/** Only the machine knows whether an offered job has started, so only the machine may end one. */
export async function stopJob(tx: Tx, id: string): Promise<void> {
  const job = await getJob(tx.db, id);
  if (job.offeredAt === null) return endJob(tx, id, { state: "stopped", reason: "Stopped before it started." });
  await tx.db
    .updateTable("jobs")
    .set({ cancel: "stop", sentOn: null })
    .where("id", "=", id)
    .where("endedAt", "is", null)
    .execute();
  tx.hint(`machine:${job.machineId}`);
}

/** Newest first, so that ending them in this order neither fails nor releases a job that waits for another. */
export function openJobs(db: Db) {
  return db.selectFrom("jobs").select(["id", "offeredAt"]).where("endedAt", "is", null).orderBy("createdAt", "desc");
}

/** The ids of the machines that take no more jobs until some have ended, as a subquery. */
export const fullMachines = (db: Db) =>
  db
    .selectFrom("jobs")
    .select("machineId")
    .where("endedAt", "is", null)
    .groupBy("machineId")
    .having((row) => row.fn.countAll(), ">=", MAX_OPEN_JOBS_PER_MACHINE);

/**
 * Expires old jobs on offline machines only. On an online machine, a job waits behind another for as long as that
 * takes.
 */
export async function expireUnofferedJobs(tx: Tx): Promise<void> {
  const stale = await openJobs(tx.db)
    .where("machineId", "in", tx.db.selectFrom("machines").select("id").where("linkId", "is", null))
    .where("offeredAt", "is", null)
    .where("createdAt", "<", tx.now - UNOFFERED_LIFE_MS)
    .where(({ or, eb }) =>
      or([
        eb("scope", "not in", tx.db.selectFrom("programs").select("taskId")),
        eb("createdAt", "<", tx.now - PROGRAM_WAIT_MS),
      ]),
    )
    .execute();
  for (const { id } of stale)
    await endJob(tx, id, { state: "expired", reason: "It waited a day or more for its machine and never ran." });
}

/** A revoked machine never reports again, so this is the only case in which the brain ends an offered job. */
export async function revokeMachine(tx: Tx, machine: Machine): Promise<void> {
  await markRevoked(tx, machine);
  for (const { id, offeredAt } of await openJobs(tx.db).where("machineId", "=", machine.id).execute()) {
    await endJob(tx, id, {
      state: offeredAt === null ? "failed" : "lost",
      reason: `The machine "${machine.name}" was revoked.`,
    });
  }
}

/** After a restore, any open job may have been offered since the backup. Unstarted ones are withdrawn; the rest finish. */
export async function withdrawOpenJobs(tx: Tx, neverLinked: string[] = []): Promise<number> {
  const { numUpdatedRows } = await tx.db
    .updateTable("jobs")
    .set(({ fn, val, selectFrom }) => ({
      // If the machine has lost this journal since, it can't know whether the job ran, and says `lost`.
      journalId: fn.coalesce(
        "journalId",
        selectFrom("machines").select("machines.journalId").whereRef("machines.id", "=", "jobs.machineId"),
        val("unknown"),
      ),
      offeredAt: fn.coalesce("offeredAt", val(tx.now)),
      cancel: fn.coalesce("cancel", val("expire" as const)),
      waitsFor: null,
      sentOn: null,
    }))
    .where("endedAt", "is", null)
    .executeTakeFirst();
  // A machine that has never had a link has had no journal to lose.
  for (const id of neverLinked)
    await tx.db.updateTable("jobs").set({ journalId: null }).where("machineId", "=", id).execute();
  return Number(numUpdatedRows);
}
