/**
 * MCP with a server on a machine, built from jobs: the server is a command of the task's, and each message an input.
 * The SDK's client isn't used here, because a call must outlive the brain's process.
 */
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { z } from "zod";
import { JobSchema } from "../../../common/gen/farhand/v1/job_pb.ts";
import type { McpServer } from "../../../common/gen/farhand/v1/link_pb.ts";
import { endJob, getJob, type Job, type Operation, openJobs, stopJob } from "../../machines/jobs.ts";
import type { Plugin } from "../../plugins/plugins.ts";
import type { CallRef } from "../../sessions/events.ts";
import { newId } from "../../store/ids.ts";
import type { Db, Tx } from "../../store/store.ts";
import type { Duty } from "../../tasks/duty.ts";
import { createTaskJob, jobAhead, startTaskJob } from "../awaited-jobs.ts";
import { resultText } from "../job-text.ts";
import { HELLO, INITIALIZED, readGreeting, withEnvelope } from "../mcp/stdio-revisions.ts";
import { unpackPlugin, waitForFiles } from "../plugins/unpack.ts";
import type { Answer } from "./answers.ts";
import { mcpAnswer } from "./mcp-answers.ts";
import type { McpRequest, Reader } from "./reader.ts";

/** Standard error would land in the middle of a message, so its end is shown only once the server has ended. */
const serverLine = (command: string) =>
  `log=$(mktemp "\${TMPDIR:-/tmp}/mcp.XXXXXX") || exit; (${command}\n) 2>"$log"; code=$?; tail -c 2000 "$log"; exit $code`;

const greetingSummary = (name: string) => `Greet MCP server ${name}`;
const listingSummary = (name: string) => `${name}: list tools`;

function ask(jobId: string, method: string, params: object): Operation {
  const id = newId("call");
  const data = Buffer.from(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);
  return { case: "input", value: { jobId, data, replyMark: `"${id}"` } };
}

/**
 * The server starts with the task's first call to it, and ends with the task. The request's form depends on how the
 * server answers its greeting, so its job starts as a draft. With `plugin`, that plugin's files are unpacked first.
 */
export async function askMachineServer(
  tx: Tx,
  taskId: string,
  call: CallRef,
  { name, command, secrets }: McpServer,
  request: McpRequest,
  plugin?: Plugin,
): Promise<void> {
  const summary = `MCP server ${name}`;
  const running = openJobs(tx.db).where("scope", "=", taskId).where("cancel", "is", null);
  let server = await running.where("summary", "=", summary).executeTakeFirst();
  if (!server) {
    const line = (plugin ? waitForFiles(plugin) : "") + serverLine(command);
    const operation = { case: "command", value: { line, secrets, takesInput: true } } as const;
    const ahead = await jobAhead(tx.db, taskId, call);
    const start = (operation: Operation, summary: string) =>
      createTaskJob(tx, taskId, { operation, summary, waitsFor: ahead });
    const waitsFor = plugin ? (await unpackPlugin(tx, taskId, plugin, start)).id : ahead;
    server = await createTaskJob(tx, taskId, { operation, summary, waitsFor, isOwnersCommand: true });
    const hello = ask(server.id, "initialize", HELLO);
    await createTaskJob(tx, taskId, { operation: hello, summary: greetingSummary(name), waitsFor: server.id });
  }
  const { id } = await startTaskJob(tx, taskId, call, ask(server.id, request.method, request.params), {
    summary: request.method === "tools/call" ? `${name}.${request.params.name}` : listingSummary(name),
    reader: { as: "mcp", server: name, serverJob: server.id, request: withoutArguments(request) },
  });
  await tx.db.updateTable("jobs").set({ isDraft: 1 }).where("id", "=", id).execute();
  tx.hint(`task:${taskId}`);
}

const drafts = (db: Db) =>
  db
    .selectFrom("awaitedJobs")
    .innerJoin("jobs", "jobs.id", "jobId")
    .select(["taskId", "jobId", "reader"])
    .where("isDraft", "=", 1)
    .where("endedAt", "is", null);

/** Finishes the drafts whose servers have answered their greetings, so that they are offered. */
export const finishMachineRequests: Duty = {
  due: (db) => [drafts(db).innerJoin("machines", "machines.id", "machineId").where("linkId", "is not", null)],
  async carryOut(tx, taskId) {
    for (const { jobId, reader } of await drafts(tx.db).where("taskId", "=", taskId).orderBy("createdAt").execute())
      await tx.attempt("finish an MCP request", async () => {
        const about: Reader = JSON.parse(reader ?? "");
        if (about.as === "mcp")
          await finish(tx, await getJob(tx.db, jobId), about.server, await getJob(tx.db, about.serverJob));
      });
  },
};

async function finish(tx: Tx, draft: Job, name: string, server: Job): Promise<void> {
  const release = async (spec: Uint8Array | null) => {
    await tx.db.updateTable("jobs").set({ isDraft: 0, spec }).where("id", "=", draft.id).execute();
    tx.hint(`machine:${draft.machineId}`);
  };
  // After a restore it counts as offered, and only the machine knows whether it ran.
  if (draft.offeredAt !== null) return release(draft.spec);

  const inputs = inputsSince(tx.db, server);
  const greeting = await inputs.selectAll().where("summary", "=", greetingSummary(name)).executeTakeFirstOrThrow();
  if (greeting.endedAt === null) return;
  const reply = Buffer.from(greeting.outputHead ?? []).toString();
  const spoken = greeting.state === "exited" ? readGreeting(reply) : { problem: resultText(greeting) };
  if ("problem" in spoken) {
    // The Worker is shown what the server printed, which is known once it has ended. The next call starts it again.
    if (server.endedAt === null) return server.cancel ? undefined : stopJob(tx, server.id);
    const state = [server.state, greeting.state].includes("denied") ? "denied" : "failed";
    return endJob(tx, draft.id, { state, reason: `Nothing was sent to ${name} but a greeting. ${spoken.problem}` });
  }

  const job = fromBinary(JobSchema, draft.spec ?? new Uint8Array());
  if (job.operation.case !== "input") throw new Error(`${draft.id} is no input`);
  const line = Buffer.from(job.operation.value.data).toString();
  if (!spoken.hasHandshake) job.operation.value.data = Buffer.from(withEnvelope(line));
  else if (!(await earlierRequest(tx.db, name, server))) job.operation.value.data = Buffer.from(INITIALIZED + line);
  await release(toBinary(JobSchema, job));
}

function inputsSince(db: Db, { scope, createdAt }: Job) {
  return db
    .selectFrom("jobs")
    .where("scope", "=", scope)
    .where("kind", "=", "input")
    .where("createdAt", ">", createdAt)
    .orderBy("createdAt");
}

/** One that has reached this run of the server, or is on its way. The first of them ends the handshake. */
function earlierRequest(db: Db, name: string, server: Job) {
  return inputsSince(db, server)
    .select("id")
    .where("isDraft", "=", 0)
    .where("state", "not in", ["denied", "expired"])
    .where(({ or, eb, fn, lit }) =>
      or([
        eb("summary", "=", listingSummary(name)),
        eb(fn("substr", ["summary", lit(1), lit(name.length + 1)]), "=", `${name}.`),
      ]),
    )
    .limit(1)
    .executeTakeFirst();
}

const withoutArguments = (request: McpRequest): McpRequest =>
  request.method === "tools/call" ? { ...request, params: { ...request.params, arguments: {} } } : request;

const Reply = z.object({ result: z.unknown().optional(), error: z.object({ message: z.string() }).optional() });

export function readReply(server: string, request: McpRequest, line: Buffer): Answer {
  const { result, error } = Reply.parse(JSON.parse(line.toString()));
  return error ? { text: error.message.slice(0, 2000), isError: true } : mcpAnswer(server, request, result);
}
