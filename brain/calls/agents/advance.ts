/** Moves a run on: takes in what the agent has printed, passes on new instructions, and deals with the end of its process. */
import { stripVTControlCharacters } from "node:util";
import { codeBlock } from "../../../common/literal.ts";
import { MINUTE_MS } from "../../../common/time.ts";
import { getJob } from "../../machines/jobs.ts";
import { getMachine } from "../../machines/machines.ts";
import { awaitingAttachments } from "../../sessions/sessions.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Tx } from "../../store/store.ts";
import { presetOf } from "../../tasks/presets.ts";
import { changeTask, finishTask, getTask } from "../../tasks/tasks.ts";
import { resultText } from "../job-text.ts";
import { keyAdvice } from "./advice.ts";
import { type Line, MAX_LINE_BYTES } from "./lines.ts";
import { ERRORS, envelopeOf, parseMessage } from "./messages.ts";
import { postQuestion, takeRequest, takeVerdict, withdraw } from "./questions.ts";
import { newsFor, prompt, takeReply } from "./replies.ts";
import {
  FOLDER_PREFIX,
  halt,
  logStep,
  type Run,
  respond,
  runs,
  saveRun,
  sendOutgoing,
  startRun,
  type Talk,
} from "./run.ts";
import { endSteps, shortened, takeUpdate } from "./steps.ts";

/** For each request before the prompt. The first may have to wait for the agent to be downloaded. */
const SETUP_MS = 5 * MINUTE_MS;
const CANCEL_MS = 30_000;
const MAX_STEPS = 10_000;
const MAX_LOGGED_UNREADABLE = 10;
const MAX_NOISE_LENGTH = 3000;

/** The agent's output from one offset to another. */
export interface Heard {
  from: number;
  to: number;
  lines: Line[];
  /** The machine has no more for now. Until then, the agent's silence proves nothing. */
  isCaughtUp: boolean;
  /** The machine will never have more. */
  isAll: boolean;
}

/** Returns false if the run is over, or if another replica has read this output first. */
export async function advanceRun(tx: Tx, jobId: string, heard: Heard): Promise<boolean> {
  const row = await runs(tx.db).where("jobId", "=", jobId).executeTakeFirst();
  const run: Run | undefined = row && JSON.parse(row.reader ?? "");
  if (!row || run?.offset !== heard.from) return false;
  const talk: Talk = { tx, run, task: await getTask(tx.db, row.taskId), job: await getJob(tx.db, jobId), outgoing: [] };
  const stepsBefore = run.steps;
  run.offset = heard.to;

  await checkProcess(talk);
  for (const line of heard.lines) {
    if (run.steps < MAX_STEPS) await takeLine(talk, line);
    if (talk.hasEnded) return false;
  }
  if (run.steps >= MAX_STEPS) await halt(talk, `The agent took ${MAX_STEPS} steps in one turn, and was stopped.`);
  if (talk.job.endedAt !== null && heard.isAll) await afterExit(talk);
  else if (talk.job.endedAt === null && !run.halt) await speak(talk, heard);
  if (talk.hasEnded) return false;
  await saveRun(talk);
  if (run.steps !== stepsBefore) await showProgress(talk);
  return true;
}

async function checkProcess(talk: Talk): Promise<void> {
  const { tx, task, job, run } = talk;
  if (job.cancel === "expire")
    await halt(talk, "The brain was restored from a backup, so it can't know what the agent has been sent since.");
  // The process has the owner's secrets and caches, so an outsider's words must go to a new one.
  if (run.trust === "owner" && task.trust !== "owner") await halt(talk);
  for (const id of [...run.inputs]) {
    const input = await getJob(tx.db, id);
    if (input.endedAt === null) continue;
    run.inputs = run.inputs.filter((other) => other !== id);
    run.sentAt = input.endedAt;
    if (input.state !== "exited" && job.endedAt === null)
      await halt(talk, `A message may not have reached the agent, and wasn't sent again. ${resultText(input)}`);
  }
}

async function takeLine(talk: Talk, line: Line): Promise<void> {
  const { run } = talk;
  if (run.cwd === undefined && line.text.startsWith(FOLDER_PREFIX)) {
    run.cwd = line.text.slice(FOLDER_PREFIX.length);
    return;
  }
  const message = line.isCut ? undefined : parseMessage(line.text);
  if (!message) return takeUnreadable(talk, line);
  const { id, method, params } = message;
  if (method === "session/update") return takeUpdate(talk, params);
  if (run.halt) return;
  if (method === undefined) return takeReply(talk, message);
  if (id !== undefined && id !== null) await takeRequest(talk, id, method, params);
}

/** Neither side may be left waiting for a message that couldn't be read. */
async function takeUnreadable(talk: Talk, { text, isCut }: Line): Promise<void> {
  const { run } = talk;
  if (!isCut && !text.startsWith("{")) {
    run.noise = `${run.noise}${text.replace(/^\| /, "")}\n`.slice(-MAX_NOISE_LENGTH);
    return;
  }
  const flaw = isCut ? `over ${MAX_LINE_BYTES / 2 ** 20} MiB, or partly dropped by the machine` : "not JSON-RPC";
  if (++run.unreadable <= MAX_LOGGED_UNREADABLE)
    await logStep(talk, { step: "problem", text: `A message from the agent was ${flaw}: ${text.slice(0, 200)}` });
  const { id, isRequest } = envelopeOf(text);
  if (id !== undefined && isRequest)
    respond(talk, id, { error: { code: ERRORS.parse, message: `The request was ${flaw}.` } }, "a refusal");
  else if (id === run.requests && run.pending) await halt(talk, `The agent's answer to ${run.pending} was ${flaw}.`);
}

async function speak(talk: Talk, { isCaughtUp, isAll }: Heard): Promise<void> {
  const { tx, task, run } = talk;
  const mayBeLate = isCaughtUp && !isAll && run.inputs.length === 0 && talk.outgoing.length === 0;
  const since = Math.max(run.sentAt, (await getMachine(tx.db, task.machineId)).presenceAt);
  const waitedMs = mayBeLate && !task.awaitsApproval ? tx.now - since : 0;
  if (run.pending && run.pending !== "session/prompt") {
    if (waitedMs > SETUP_MS)
      return halt(
        talk,
        `The agent didn't answer ${run.pending} in ${SETUP_MS / MINUTE_MS} minutes. Does its command speak ACP?`,
      );
  } else if (run.pending && run.isCancelled) {
    if (waitedMs > CANCEL_MS) return halt(talk);
  } else await passOnNews(talk);
  try {
    await sendOutgoing(talk);
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
    await halt(talk, `A message couldn't be sent to the agent. ${error.message}`);
  }
}

async function passOnNews(talk: Talk): Promise<void> {
  const { tx, task, run } = talk;
  const news = await newsFor(talk);
  const last = news.at(-1);
  if (!last && !run.pending && run.questions.length === 0)
    return halt(talk, "The agent's session was reopened, but there is nothing new to tell it.");
  if (!last) return postQuestion(talk);
  if (await awaitingAttachments(tx.db).where("taskId", "=", task.id).executeTakeFirst()) return;
  if (!run.pending) return prompt(talk, last.seq);
  if (news.length === 1 && takeVerdict(talk, last.text)) {
    run.toldSeq = last.seq;
    // The log outlasts this run, and tells the next one that the verdict has been sent.
    await logStep(talk, { step: "prompt", text: last.text });
    return postQuestion(talk);
  }
  run.isCancelled = true;
  run.owesAnswer = !run.questions.some(({ isPosted }) => isPosted);
  talk.outgoing.push({
    message: { method: "session/cancel", params: { sessionId: run.session } },
    summary: "session/cancel",
  });
  for (const question of run.questions.splice(0)) withdraw(talk, question);
}

/** A process that ends in the middle of its work is never started again unasked, because it might repeat that work. */
async function afterExit(talk: Talk): Promise<void> {
  const { tx, job, run } = talk;
  await endSteps(talk);
  const isAsking = run.questions.length > 0 && !run.halt;
  if (isAsking && (await newsFor(talk)).length === 0) return postQuestion(talk);
  talk.hasEnded = true;
  const task = await getTask(tx.db, talk.task.id);
  const fail = (text: string) => finishTask(tx, task, "failed", text, { isRaw: true });
  const hasNewsDue = run.halt ? !run.halt.problem : isAsking || (run.isCancelled && job.state === "exited");
  if (!hasNewsDue) return fail(failureText(talk));
  await tx.db.deleteFrom("awaitedJobs").where("jobId", "=", job.id).execute();
  try {
    await startRun(tx, task);
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
    await fail(`The agent couldn't be started again. ${error.message}`);
  }
}

function failureText({ task, job, run }: Talk): string {
  const exit = job.state === "exited" ? `exited with code ${job.exitCode}` : `ended as "${job.state}"`;
  const ending = job.startedAt === null ? "The agent didn't start." : `The agent ${exit} before it had finished.`;
  // Farhand's own stop is no news.
  const isOwnStop = run.halt && job.state === "stopped";
  const noise = stripVTControlCharacters(run.noise).trim();
  return [
    run.halt?.problem,
    isOwnStop || (run.halt && job.exitCode === 0) ? undefined : ending,
    isOwnStop ? undefined : job.reason,
    job.reason?.includes("no secret named") && keyAdvice(presetOf(task)),
    job.exitCode === 127 && "Install the agent on the machine, where the sandbox can see it.",
    run.lastText && `Its last message:\n${shortened(run.lastText)}`,
    noise && `It printed:\n${codeBlock(noise)}`,
  ]
    .filter(Boolean)
    .join("\n");
}

/** The dashboard reads a task's new steps when the feed names the task. */
async function showProgress({ tx, task: { id } }: Talk): Promise<void> {
  const task = await getTask(tx.db, id);
  if (task.state === "working") await changeTask(tx, task, { state: task.state });
}
