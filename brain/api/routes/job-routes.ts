import { fromBinary } from "@bufbuild/protobuf";
import { sql } from "kysely";
import { z } from "zod";
import { isoTime, JobView, optionalTime } from "../../../common/api/views.ts";
import { JobSchema } from "../../../common/gen/farhand/v1/job_pb.ts";
import { MAX_TERMINAL_SIZE } from "../../../common/limits.ts";
import {
  createJob,
  DIRECT_SCOPE,
  getJob,
  type Job,
  MAX_TIMEOUT_SECONDS,
  type Operation,
  stopJob,
} from "../../machines/jobs.ts";
import { machineNamed } from "../../machines/machines.ts";
import { readOutput } from "../../machines/output.ts";
import { nextHint } from "../../store/next-hint.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db, Store, Tx } from "../../store/store.ts";
import { NDJSON, outputResponse, RAW_BYTES } from "../http/output-response.ts";
import { pageOf, paging, toPage } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

const MAX_WAIT_SECONDS = 3600;
/**
 * A hint normally ends the wait at once. Polling covers a hint that comes between the check and the start of listening.
 */
const RECHECK_MS = 1000;

export const waiting = z.object({
  wait: z.coerce
    .number()
    .min(0)
    .max(MAX_WAIT_SECONDS)
    .default(0)
    .describe("Seconds to hold the answer for the job's end."),
});

function jobRows(db: Db) {
  return db
    .selectFrom("jobs")
    .innerJoin("machines", "machines.id", "jobs.machineId")
    .select(["jobs.id", "name as machine", "state", "exitCode", "reason", "kind", "summary", "scope"])
    .select(["isChore", "cancel", "outputSize", "createdAt", "endedAt"])
    .select(sql<Uint8Array | null>`case when kind = 'command' and ended_at is null then spec end`.as("spec"));
}

type JobRow = Pick<
  Job,
  | "id"
  | "state"
  | "exitCode"
  | "reason"
  | "kind"
  | "summary"
  | "scope"
  | "isChore"
  | "cancel"
  | "outputSize"
  | "createdAt"
  | "endedAt"
  | "spec"
>;

function inputOf(spec: Uint8Array | null): JobView["input"] {
  const operation = spec && fromBinary(JobSchema, spec).operation;
  if (operation?.case !== "command") return undefined;
  if (operation.value.pty) return "terminal";
  return operation.value.takesInput ? "pipe" : undefined;
}

function jobView({
  exitCode,
  reason,
  isChore,
  cancel,
  outputSize,
  createdAt,
  endedAt,
  spec,
  ...same
}: JobRow & { machine: string }): JobView {
  return {
    ...same,
    exitCode: exitCode ?? undefined,
    reason: reason ?? undefined,
    chore: isChore === 1,
    input: inputOf(spec),
    stopping: cancel === "stop" && endedAt === null,
    outputBytes: outputSize,
    createdAt: isoTime(createdAt),
    endedAt: optionalTime(endedAt),
  };
}

export async function viewWhenEnded(store: Store, id: string, seconds: number, signal: AbortSignal): Promise<JobView> {
  const deadline = performance.now() + seconds * 1000;
  for (;;) {
    const row = await jobRows(store.db).where("jobs.id", "=", id).executeTakeFirst();
    if (!row) throw new Rejection("not_found", `There is no job "${id}".`);
    const left = deadline - performance.now();
    if (row.endedAt !== null || left <= 0 || signal.aborted) return jobView(row);
    await nextHint(store, `job:${id}`, Math.min(left, RECHECK_MS), signal);
  }
}

/** Sends an operation to a running job. Returns the id of the new job that delivers it. */
async function sendToRunning(tx: Tx, id: string, operation: Operation): Promise<string> {
  const { machineId, scope, state } = await getJob(tx.db, id);
  if (state !== "running") throw new Rejection("conflict", `Job ${id} isn't running: it is ${state}.`);
  return (await createJob(tx, { machineId, scope, trust: "owner", operation, typed: true })).id;
}

const terminalSize = z.int().min(1).max(MAX_TERMINAL_SIZE);

export const jobRoutes = [
  defineRoute({
    method: "post",
    path: "/v1/jobs",
    id: "createJob",
    summary: "Run a command on a machine, with no model. It waits if the machine is offline.",
    query: waiting,
    body: z.strictObject({
      machine: z.string(),
      command: z.string().min(1).describe("A shell line."),
      cwd: z.string().max(4096).optional().describe("Default: the first workspace."),
      secrets: z.array(z.string().max(200)).max(32).optional(),
      pty: z.boolean().optional(),
      profile: z.string().max(200).optional(),
      ports: z
        .array(z.int().min(1).max(65535))
        .max(16)
        .optional()
        .describe("Loopback ports that it serves or dials in its own scope."),
      input: z.boolean().optional().describe("Keep standard input open for the input route."),
      timeout: z.int().min(1).max(MAX_TIMEOUT_SECONDS).optional().describe("Seconds."),
    }),
    answer: JobView,
    async handle({ store, change, query, signal, body: { machine, command, input, timeout, ...same } }) {
      const value = { ...same, line: command, takesInput: input, timeoutSeconds: timeout };
      const id = await change(async (tx) => {
        const { id: machineId } = await machineNamed(tx.db, machine);
        return (
          await createJob(tx, { machineId, scope: DIRECT_SCOPE, trust: "owner", operation: { case: "command", value } })
        ).id;
      });
      return viewWhenEnded(store, id, query.wait, signal);
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/jobs",
    id: "listJobs",
    openTo: ["read"],
    summary: "List jobs, newest first. What a person typed into a command is left out.",
    query: z.object({
      ...paging,
      machine: z.string().optional(),
      task: z.string().optional(),
      open: z.stringbool().default(false).describe("Only those that haven't ended."),
    }),
    answer: pageOf(JobView),
    async handle({ store: { db }, query: { limit, after, machine, task, open } }) {
      let query = jobRows(db)
        .where((row) =>
          row.or([
            row("kind", "not in", ["input", "resize"]),
            row.and([row("scope", "!=", DIRECT_SCOPE), row("isChore", "=", 0)]),
          ]),
        )
        .orderBy("createdAt", "desc")
        .orderBy("jobs.id", "desc")
        .limit(limit + 1);
      if (machine) query = query.where("machineId", "=", (await machineNamed(db, machine)).id);
      if (task) query = query.where("scope", "=", task);
      if (open) query = query.where("endedAt", "is", null);
      if (after) {
        const { createdAt, id } = await getJob(db, after);
        query = query.where((row) => row(row.refTuple("createdAt", "jobs.id"), "<", row.tuple(createdAt, id)));
      }
      return toPage(await query.execute(), limit, jobView, ({ id }) => id);
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/jobs/{id}",
    id: "getJob",
    openTo: ["read"],
    summary: "Look at a job, or wait for its end.",
    query: waiting,
    answer: JobView,
    handle: ({ store, params, query, signal }) => viewWhenEnded(store, params.id, query.wait, signal),
  }),

  defineRoute({
    method: "get",
    path: "/v1/jobs/{id}/output",
    id: "getJobOutput",
    openTo: ["read"],
    summary: "Both streams of a job's output: all that the machine keeps if it is online, and else the head and tail.",
    query: z.object({
      offset: z.coerce.number().int().min(0).default(0),
      follow: z.stringbool().default(false).describe("Stream until the job ends."),
      format: z
        .enum(["bytes", "ndjson"])
        .default("bytes")
        .describe("ndjson gives lines of {offset, data in base64}, so a reader can resume."),
    }),
    answer: [RAW_BYTES, NDJSON],
    async handle({ store, fetchers, params: { id }, query: { offset, follow, format }, signal }) {
      await getJob(store.db, id);
      return outputResponse(readOutput(store, fetchers, id, { offset, follow, signal }), offset, format);
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/jobs/{id}/input",
    id: "sendJobInput",
    summary: "Type into a running command that has `input` or `pty`. Answers with the job that carries the input.",
    query: waiting,
    body: z.strictObject({
      text: z.string().default(""),
      encoding: z.enum(["utf8", "base64"]).default("utf8"),
      close: z.boolean().optional().describe("Then end its input."),
    }),
    answer: JobView,
    async handle({ store, change, params, query, signal, body: { text, encoding, close } }) {
      const value = { jobId: params.id, data: Buffer.from(text, encoding), close };
      const id = await change((tx) => sendToRunning(tx, params.id, { case: "input", value }));
      return viewWhenEnded(store, id, query.wait, signal);
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/jobs/{id}/resize",
    id: "resizeJob",
    summary: "Set the size of a running command's terminal. Answers with the job that does it.",
    query: waiting,
    body: z.strictObject({ columns: terminalSize, rows: terminalSize }),
    answer: JobView,
    async handle({ store, change, params, query, signal, body }) {
      const id = await change((tx) =>
        sendToRunning(tx, params.id, { case: "resize", value: { jobId: params.id, ...body } }),
      );
      return viewWhenEnded(store, id, query.wait, signal);
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/jobs/{id}/stop",
    id: "stopJob",
    summary: "Stop a job and all its processes. If its machine is offline, that happens when it is back.",
    query: waiting,
    answer: JobView,
    async handle({ store, change, params: { id }, query, signal }) {
      await change((tx) => stopJob(tx, id));
      return viewWhenEnded(store, id, query.wait, signal);
    },
  }),
];
