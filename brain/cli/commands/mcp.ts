/** Serves Farhand to another agent over standard input and output. It is a client like any other, with the same token. */

import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";
import { type Client, withQuery } from "../../../clients/typescript/client.ts";
import type {
  JobView,
  MachineView,
  MessageView,
  Page,
  ProgressView,
  ReceiptView,
  TaskView,
} from "../../../common/api/views.ts";
import { RELEASE } from "../../../common/versions.ts";
import { findBrain } from "../client/connect.ts";

const POLL_MS = 250;
const SHOWN_OUTPUT_BYTES = 16_000;
const SHOWN_MESSAGES = 20;

/** Most clients give up on a tool after a minute. */
const wait = z
  .number()
  .min(0)
  .max(3600)
  .default(45)
  .describe("Seconds to wait for the end. The work goes on after that.");
const thread = z.string().default("mcp").describe("The conversation.");
const LOOKS_ONLY = { readOnlyHint: true };

const asResult = (value: unknown) => ({ content: [{ type: "text" as const, text: JSON.stringify(value) }] });

/** Serves whichever MCP revision the client starts with. */
export function mcp(): void {
  serveStdio(createServer);
  process.stdin.on("end", () => process.exit());
}

function createServer(): McpServer {
  const server = new McpServer({ name: "farhand", version: RELEASE });

  server.registerTool(
    "ask",
    {
      description: "Ask the Farhand agent something, or give it work on its machines. Returns its replies so far.",
      inputSchema: z.object({ text: z.string(), thread, wait }),
    },
    async ({ wait, ...message }, { mcpReq }) => asResult(await ask(findBrain(), message, wait, mcpReq.signal)),
  );
  server.registerTool(
    "messages",
    {
      description: "Read the latest messages of a conversation, such as the replies that came after ask returned.",
      inputSchema: z.object({ thread }),
      annotations: LOOKS_ONLY,
    },
    async ({ thread }) => asResult(await latestMessages(findBrain(), thread, SHOWN_MESSAGES)),
  );
  server.registerTool(
    "tasks",
    { description: "List the newest tasks, each with its latest report.", annotations: LOOKS_ONLY },
    async () => {
      const tasks = await findBrain().list<TaskView>("/v1/tasks?limit=20");
      return asResult(tasks.map(({ id, title, machine, state, note }) => ({ id, title, machine, state, note })));
    },
  );
  server.registerTool("machines", { description: "List the machines.", annotations: LOOKS_ONLY }, async () =>
    asResult(await findBrain().list<MachineView>("/v1/machines")),
  );
  server.registerTool(
    "run",
    {
      description:
        "Run a shell line once on a machine, under its policy. If it hasn't ended yet, follow it with job: don't run it again.",
      inputSchema: z.object({ machine: z.string(), command: z.string(), cwd: z.string().optional(), wait }),
    },
    async ({ wait, ...job }) =>
      asResult(await lookAtJob(findBrain(), (await findBrain().post<JobView>("/v1/jobs", job)).id, wait)),
  );
  server.registerTool(
    "job",
    {
      description: "Wait for a job, and read the end of its output.",
      inputSchema: z.object({ id: z.string(), wait }),
      annotations: LOOKS_ONLY,
    },
    async ({ id, wait }) => asResult(await lookAtJob(findBrain(), id, wait)),
  );

  return server;
}

async function latestMessages(client: Client, thread: string, count: number): Promise<MessageView[]> {
  const path = withQuery(`/v1/threads/${encodeURIComponent(thread)}/messages`, { last: String(count) });
  return (await client.get<Page<MessageView>>(path)).items;
}

async function ask(client: Client, message: { text: string; thread: string }, seconds: number, signal: AbortSignal) {
  const { id } = await client.post<ReceiptView>("/v1/messages", message);
  const deadline = performance.now() + seconds * 1000;
  let progress = await client.get<ProgressView>(`/v1/messages/${id}`);
  while (progress.state === "working" && performance.now() < deadline) {
    await sleep(POLL_MS, undefined, { signal });
    progress = await client.get<ProgressView>(`/v1/messages/${id}`);
  }
  const messages = await latestMessages(client, message.thread, 1000);
  const since = messages.slice(
    messages.findLastIndex(({ from, text }) => from === "user" && text === message.text) + 1,
  );
  return {
    state: progress.state,
    tasks: progress.tasks,
    replies: since.filter(({ from }) => from === "agent").map(({ text }) => text),
  };
}

async function lookAtJob(client: Client, id: string, seconds: number) {
  const path = `/v1/jobs/${encodeURIComponent(id)}`;
  const { state, exitCode, reason, outputBytes } = await client.get<JobView>(`${path}?wait=${seconds}`);
  const skippedBytes = Math.max(0, outputBytes - SHOWN_OUTPUT_BYTES);
  const output = await buffer((await client.stream(`${path}/output?offset=${skippedBytes}`)).body);
  return { id, state, exitCode, reason, skippedBytes, output: output.subarray(-SHOWN_OUTPUT_BYTES).toString() };
}
