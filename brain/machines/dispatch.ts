import { create, fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { JobSchema, type Report, TicketSchema, JobState as WireState } from "../../common/gen/farhand/v1/job_pb.ts";
import type { BrainFrameSchema, Hello } from "../../common/gen/farhand/v1/link_pb.ts";
import { EXCERPT_END_BYTES, ID_PATTERN, MAX_REASON_LENGTH, MAX_SUMMARY_LENGTH } from "../../common/limits.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import type { JobState } from "../store/tables.ts";
import { endJob, findJob, type Job, publishJob, releaseFollowers } from "./jobs.ts";
import { markOnline, recordInfo } from "./machines.ts";

/**
 * The brain's half of the job protocol. It only reads and writes rows. The frames that it returns are sent after the
 * commit.
 */

export type Frame = NonNullable<MessageInitShape<typeof BrainFrameSchema>["frame"]>;

export interface LinkRef {
  machineId: string;
  linkId: string;
  journalId: string;
}

const FRAMES_PER_BATCH = 16;
const MAX_RETAINED_JOBS = 20_000;
const IDS_PER_QUERY = 500;
/** Times in the API have four-digit years. */
const LATEST_TIME = Date.UTC(9999, 0);

const STATES: Partial<Record<WireState, JobState>> = {
  [WireState.ACCEPTED]: "queued",
  [WireState.AWAITING_APPROVAL]: "awaiting_approval",
  [WireState.RUNNING]: "running",
  [WireState.EXITED]: "exited",
  [WireState.STOPPED]: "stopped",
  [WireState.DENIED]: "denied",
  [WireState.FAILED]: "failed",
  [WireState.EXPIRED]: "expired",
  [WireState.LOST]: "lost",
};

/** Puts the machine online. Returns the jobs that it retains and the brain has no record of. */
export async function attach(tx: Tx, { machineId, linkId, journalId }: LinkRef, hello: Hello): Promise<string[]> {
  const { retainedJobIds: retained, info, versions } = hello;
  if (!ID_PATTERN.test(journalId)) throw new Rejection("invalid", "its Hello names no journal");
  if (retained.length > MAX_RETAINED_JOBS)
    throw new Rejection("invalid", `its Hello lists over ${MAX_RETAINED_JOBS} jobs`);
  await markOnline(tx, machineId, { linkId, journalId, release: versions?.release.slice(0, 40) ?? null });
  if (info) await recordInfo(tx, machineId, info);

  const unknown = new Set(retained);
  for (let from = 0; from < retained.length; from += IDS_PER_QUERY) {
    const known = await tx.db
      .selectFrom("jobs")
      .select("id")
      .where("id", "in", retained.slice(from, from + IDS_PER_QUERY))
      .execute();
    for (const { id } of known) unknown.delete(id);
  }
  return [...unknown];
}

/**
 * The next offers and cancels that haven't been sent on this link, cancels first. Each is therefore sent again on every
 * new link.
 */
export async function takeFrames(tx: Tx, { machineId, linkId, journalId }: LinkRef): Promise<Frame[]> {
  const due = await tx.db
    .selectFrom("jobs")
    .select(["id", "createdAt", "offeredAt", "journalId", "startedAt", "cancel", "spec"])
    .where("machineId", "=", machineId)
    .where("endedAt", "is", null)
    .where("waitsFor", "is", null)
    .where("isDraft", "=", 0)
    .where("sentOn", "is distinct from", linkId)
    .orderBy((row) => row("cancel", "is", null))
    .orderBy("createdAt")
    .limit(FRAMES_PER_BATCH)
    .execute();
  if (due.length === FRAMES_PER_BATCH) tx.hint(`machine:${machineId}`);

  const frames: Frame[] = [];
  for (const job of due) {
    const offered = job.offeredAt === null ? { offeredAt: tx.now, journalId } : { journalId: job.journalId };
    await tx.db
      .updateTable("jobs")
      .set({ ...offered, sentOn: linkId })
      .where("id", "=", job.id)
      .where("endedAt", "is", null)
      .returning("id")
      .executeTakeFirstOrThrow();
    const ticket = create(TicketSchema, {
      id: job.id,
      createdAt: BigInt(job.createdAt),
      journalId: offered.journalId ?? "",
      started: job.startedAt !== null,
    });
    if (job.cancel || !job.spec)
      frames.push({ case: "cancel", value: { ticket, onlyIfUnstarted: job.cancel !== "stop" } });
    else frames.push({ case: "offer", value: { ...fromBinary(JobSchema, job.spec), ticket } });
  }
  return frames;
}

/** Reports may repeat or come out of order. Every report of an end is acknowledged, and only the first one counts. */
export async function receiveReport(tx: Tx, link: LinkRef, report: Report): Promise<Frame[]> {
  const state = STATES[report.state];
  if (!ID_PATTERN.test(report.id)) throw new Rejection("invalid", "a Report has no valid job id");
  if (!state) throw new Rejection("invalid", `the Report of ${report.id} has no known state`);
  const job = (await findJob(tx.db, report.id)) ?? (await adopt(tx, link, report));

  const open = state === "queued" || state === "awaiting_approval" || state === "running";
  const reason = report.reason.slice(0, MAX_REASON_LENGTH) || null;
  // A computer that was paired again still reports the jobs of the machine it used to be. That changes nothing.
  const ours = job.endedAt === null && job.machineId === link.machineId;
  // Most jobs are first reported as waiting, which isn't worth a write to disk.
  const repeats = state === "queued" && job.state === state && job.reason === reason && job.offeredAt !== null;
  const acknowledgements: Frame[] = open ? [] : [{ case: "acknowledgement", value: { jobId: job.id } }];
  if (!ours || repeats) return acknowledgements;

  const started = state === "running" || state === "exited";
  const news = {
    offeredAt: job.offeredAt ?? tx.now,
    startedAt: job.startedAt ?? (started ? tx.now : null),
    ...(report.cued && { cued: 1 as const }),
    ...newerOutput(job, report, tx.now),
  };
  if (!open) {
    await endJob(tx, job.id, {
      ...news,
      state,
      reason,
      exitCode: state === "exited" ? (report.exitCode ?? null) : null,
    });
    return acknowledgements;
  }
  const updated = await tx.db
    .updateTable("jobs")
    .set({ ...news, ...(job.startedAt === null && { state, reason }) })
    .where("id", "=", job.id)
    .where("state", "=", job.state)
    .returningAll()
    .executeTakeFirstOrThrow();
  if (updated.cued !== job.cued) tx.hint(`task:${job.scope}`);
  if (updated.state !== job.state) {
    publishJob(tx, updated);
    if (updated.state === "running" && job.kind === "command") await releaseFollowers(tx, updated);
  }
  return acknowledgements;
}

function newerOutput(job: Job, { id, output }: Report, outputAt: number) {
  if (!output || output.size <= job.outputSize) return {};
  const { size, head, tail } = output;
  if (
    Math.max(head.length, tail.length) > EXCERPT_END_BYTES ||
    head.length + tail.length > size ||
    size > Number.MAX_SAFE_INTEGER
  ) {
    throw new Rejection("invalid", `the Report of ${id} has an impossible excerpt`);
  }
  return { outputSize: Number(size), outputAt, outputHead: head, outputTail: tail };
}

/** A job from before a restore. It gets a row, so that people can see it and stop it. */
function adopt(tx: Tx, { machineId, linkId, journalId }: LinkRef, report: Report): Promise<Job> {
  if (report.createdAt > LATEST_TIME)
    throw new Rejection("invalid", `the Report of ${report.id} has an impossible time`);
  // A computer that was paired again may report the same job as two machines.
  tx.requireExclusive();
  return tx.db
    .insertInto("jobs")
    .values({
      id: report.id,
      machineId,
      scope: ID_PATTERN.test(report.scope) ? report.scope : report.id,
      kind: "adopted",
      summary: report.summary.slice(0, MAX_SUMMARY_LENGTH),
      state: "queued",
      createdAt: Number(report.createdAt),
      offeredAt: tx.now,
      journalId,
      sentOn: linkId,
    })
    .returningAll()
    .executeTakeFirstOrThrow();
}
