/**
 * A **run** is one process of another agent, which does a task in place of a Worker. The process is a command job, and
 * messages to it are input jobs. The SDK's client isn't used here, because a run must outlive the brain's process.
 * All that the brain knows of a run is in its job's row of `awaitedJobs`, which goes when the task ends.
 */
import { sql } from "kysely";
import { RELEASE } from "../../../common/versions.ts";
import { type Job, stopJob } from "../../machines/jobs.ts";
import type { AgentStep } from "../../sessions/events.ts";
import { append } from "../../sessions/sessions.ts";
import type { Db, Tx } from "../../store/store.ts";
import type { Trust } from "../../store/tables.ts";
import { presetOf } from "../../tasks/presets.ts";
import type { Task } from "../../tasks/tasks.ts";
import { createTaskJob } from "../awaited-jobs.ts";
import { PROTOCOL_VERSION, type RequestId } from "./messages.ts";

export const FOLDER_PREFIX = "farhand-folder ";

export type Method =
  | "initialize"
  | "authenticate"
  | "session/new"
  | "session/load"
  | "session/resume"
  | "session/set_mode"
  | "session/prompt";

/** Something that the agent wants from the owner. */
export interface Question {
  text: string;
  /** Absent if the agent ended its turn with the question. */
  id?: RequestId;
  /** For a permission: the options that stand for each answer. */
  options?: { yes: string | undefined; no: string | undefined };
  isPosted?: boolean;
}

export interface Run {
  /** The first key, so that a query can find it. */
  as: "agent";
  /** The task's trust when the process started. */
  trust: Trust;
  /** How much of its output has been dealt with. */
  offset: number;
  /** The task's folder, as the process sees it. */
  cwd?: string;
  authMethods?: string[];
  /** How it opens an earlier session, if it can. */
  reopensWith?: Method | undefined;
  session?: string;
  /** Farhand has one request open at a time. Its id is `requests`. */
  pending?: Method | undefined;
  requests: number;
  /** The input jobs that aren't yet known to have arrived, oldest first. */
  inputs: string[];
  /** When the last input was known to have arrived. */
  sentAt: number;
  /** The last instruction that its session has been sent. */
  toldSeq: number;
  /** Its last turn was cancelled, and the next prompt is yet to be sent. */
  isCancelled?: boolean;
  /** When its model fails, Codex gives the error as its message, and ends the turn as if it had finished. */
  hasModelFailed?: boolean;
  /** The owner has interrupted it, and is waiting for its next words. */
  owesAnswer?: boolean;
  /** The message or thought that it is writing. */
  draft?: { step: "text" | "thought"; text: string; id?: string | undefined } | undefined;
  /** The last whole message since its last tool call. */
  lastText?: string | undefined;
  /** Its unfinished tool calls. One is logged, and gets a `seq`, once it is known what it does. */
  calls: { id: string; tool: string; title: string; input: string; output: string; seq?: number }[];
  questions: Question[];
  /** Events logged since the last prompt. */
  steps: number;
  unreadable: number;
  /** The end of what it has printed besides messages. */
  noise: string;
  /** Farhand is stopping the process. With a `problem` the task then fails, and otherwise a new run starts. */
  halt?: { problem?: string | undefined };
}

/** A run within one transaction. `outgoing` is sent, and `run` is saved, in that same transaction. */
export interface Talk {
  tx: Tx;
  task: Task;
  job: Job;
  run: Run;
  outgoing: { message: object; summary: string }[];
  /** The task has ended, or has a new run. */
  hasEnded?: boolean;
}

export const IS_RUN = sql<boolean>`reader like '{"as":"agent"%'`;
export const runs = (db: Db) => db.selectFrom("awaitedJobs").select(["taskId", "jobId", "reader"]).where(IS_RUN);

/**
 * A job's home folder goes with the job, so the agent gets a folder in the task's /tmp for its sessions. Standard error
 * would land in the middle of a message, so its end is shown only once the agent has ended.
 */
function agentLine(taskId: string, agent: string): string {
  const log = '"$FARHAND_AGENT_HOME/stderr.log"';
  return [
    `export FARHAND_AGENT_HOME="\${TMPDIR:-/tmp}/agent-${taskId}"`,
    'mkdir -p -m 700 "$FARHAND_AGENT_HOME" || exit',
    // Git Bash gives the path that Windows programs know with -W.
    `printf '${FOLDER_PREFIX}%s\\n' "$(pwd -W 2>/dev/null || pwd)"`,
    `(${agent}\n) 2>${log}`,
    `code=$?; echo; tail -c 2000 ${log} | sed 's/^/| /'; echo; exit $code`,
  ].join("\n");
}

/** Throws a Rejection if the task can have no job now. */
export async function startRun(tx: Tx, task: Task): Promise<void> {
  const { agent = "", secrets } = presetOf(task);
  const operation = { case: "command", value: { line: agentLine(task.id, agent), secrets, takesInput: true } } as const;
  const job = await createTaskJob(tx, task.id, { operation, summary: agent, isOwnersCommand: true, isChore: true });
  await tx.db
    .insertInto("awaitedJobs")
    .values({ jobId: job.id, taskId: task.id, replySeq: 0, callIndex: 0, background: 0 })
    .execute();
  const counts = { offset: 0, requests: 0, sentAt: tx.now, toldSeq: 0, steps: 0, unreadable: 0 };
  const run: Run = { as: "agent", trust: task.trust, ...counts, inputs: [], calls: [], questions: [], noise: "" };
  const talk: Talk = { tx, task, job, run, outgoing: [] };
  request(talk, "initialize", {
    protocolVersion: PROTOCOL_VERSION,
    clientInfo: { name: "farhand", version: RELEASE },
    // The agent is in the sandbox, so it reads files and runs commands by itself.
    clientCapabilities: { elicitation: { form: {} } },
  });
  await sendOutgoing(talk);
  await saveRun(talk);
  tx.hint(`task:${task.id}`);
}

export async function saveRun({ tx, job, run }: Talk): Promise<void> {
  const reader = JSON.stringify(run);
  const row = tx.db.updateTable("awaitedJobs").set({ reader }).where("jobId", "=", job.id);
  await row.where("reader", "is distinct from", reader).execute();
}

export function request({ run, outgoing }: Talk, method: Method, params: object): void {
  run.pending = method;
  outgoing.push({ message: { id: ++run.requests, method, params }, summary: method });
}

export function respond(talk: Talk, id: RequestId, answer: { result: object } | { error: object }, summary: string) {
  talk.outgoing.push({ message: { id, ...answer }, summary });
}

/** One input job, behind the one before it. A job runs at most once, so no message arrives twice. */
export async function sendOutgoing({ tx, task, job, run, outgoing }: Talk): Promise<void> {
  if (outgoing.length === 0) return;
  const data = Buffer.from(
    outgoing.map(({ message }) => `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`).join(""),
  );
  const input = await createTaskJob(tx, task.id, {
    operation: { case: "input", value: { jobId: job.id, data } },
    summary: `To the agent: ${outgoing.map(({ summary }) => summary).join(", ")}`,
    waitsFor: run.inputs.at(-1) ?? (job.startedAt === null ? job.id : undefined),
  });
  run.inputs.push(input.id);
}

/** The first reason stands. */
export async function halt({ tx, job, run }: Talk, problem?: string): Promise<void> {
  if (run.halt) return;
  run.halt = { problem };
  if (job.endedAt === null) await stopJob(tx, job.id);
}

export function logStep({ tx, task, run }: Talk, { step, ...fields }: Omit<AgentStep, "kind">): Promise<number> {
  run.steps++;
  // Queries find a step by the start of its JSON.
  return append(tx, task.id, { kind: "agent", step, ...fields }, "passive");
}
