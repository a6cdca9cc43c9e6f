/** MCP with a server on a machine, built from jobs: the server is a command of the task's, and each message an input. */
import { z } from "zod";
import type { McpServer } from "../../../common/gen/farhand/v1/link_pb.ts";
import { RELEASE } from "../../../common/versions.ts";
import { type Operation, openJobs } from "../../machines/jobs.ts";
import type { CallRef } from "../../sessions/events.ts";
import { newId } from "../../store/ids.ts";
import type { Tx } from "../../store/store.ts";
import { createTaskJob, jobAhead, startTaskJob } from "../awaited-jobs.ts";
import type { Answer } from "./answers.ts";
import { mcpAnswer } from "./mcp-answers.ts";
import type { McpRequest } from "./reader.ts";

const HELLO = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "farhand", version: RELEASE } };

/** Standard error would land in the middle of a message, so its end is shown only once the server has ended. */
const serverLine = (command: string) =>
  `log=$(mktemp "\${TMPDIR:-/tmp}/mcp.XXXXXX") || exit; (${command}\n) 2>"$log"; code=$?; tail -c 2000 "$log"; exit $code`;

function ask(jobId: string, method: string, params: object, before = ""): Operation {
  const id = newId("call");
  const data = Buffer.from(`${before}${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);
  return { case: "input", value: { jobId, data, replyMark: `"${id}"` } };
}

/** The server starts with the task's first call to it, and ends with the task. */
export async function askMachineServer(
  tx: Tx,
  taskId: string,
  call: CallRef,
  { name, command, secrets }: McpServer,
  request: McpRequest,
): Promise<void> {
  const summary = `MCP server ${name}`;
  const jobs = openJobs(tx.db).where("scope", "=", taskId).where("cancel", "is", null);
  let server = await jobs.where("summary", "=", summary).executeTakeFirst();
  let greeting = await jobs.where("summary", "=", `Greet ${summary}`).executeTakeFirst();
  let ahead = await jobAhead(tx.db, taskId, call);
  let before = "";
  if (!server) {
    const operation = { case: "command", value: { line: serverLine(command), secrets, takesInput: true } } as const;
    server = await createTaskJob(tx, taskId, { operation, summary, waitsFor: ahead, isOwnersCommand: true });
    ahead = undefined;
    const hello = ask(server.id, "initialize", HELLO);
    greeting = await createTaskJob(tx, taskId, { operation: hello, summary: `Greet ${summary}`, waitsFor: server.id });
    before = `${JSON.stringify({ jsonrpc: "2.0", method: "notifications/initialized" })}\n`;
  }
  await startTaskJob(tx, taskId, call, ask(server.id, request.method, request.params, before), {
    summary: request.method === "tools/call" ? `${name}.${request.params.name}` : `${name}: list tools`,
    reader: { as: "mcp", server: name, serverJob: server.id, request: withoutArguments(request) },
    behind: ahead ?? greeting?.id,
  });
}

const withoutArguments = (request: McpRequest): McpRequest =>
  request.method === "tools/call" ? { ...request, params: { ...request.params, arguments: {} } } : request;

const Reply = z.object({ result: z.unknown().optional(), error: z.object({ message: z.string() }).optional() });

export function readReply(server: string, request: McpRequest, line: Buffer): Answer {
  const { result, error } = Reply.parse(JSON.parse(line.toString()));
  return error ? { text: error.message.slice(0, 2000), isError: true } : mcpAnswer(server, request, result);
}
