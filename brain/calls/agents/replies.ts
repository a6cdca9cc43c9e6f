/** Farhand's requests to an agent, each made when the one before it is answered: greet, sign in, open a session, prompt. */
import { getSession, markRead } from "../../sessions/sessions.ts";
import { presetOf } from "../../tasks/presets.ts";
import { finishTask, getTask, instructionsOf } from "../../tasks/tasks.ts";
import { getThread } from "../../threads/threads.ts";
import { keyAdvice } from "./advice.ts";
import { ERRORS, Greeting, type Message, NewSession, PROTOCOL_VERSION, TurnEnd } from "./messages.ts";
import { lastStep, promptText, verdictOf } from "./prompts.ts";
import { withdraw } from "./questions.ts";
import { halt, logStep, type Method, request, type Talk } from "./run.ts";
import { endDraft, endSteps, inWords, shortened } from "./steps.ts";

const MAX_ERROR_LENGTH = 2000;
const MAX_AUTH_METHODS = 10;
const SOUNDS_LIKE_KEY = /\b401\b|api.key|unauthori[sz]ed|authenticat/i;
const STOP_REASONS = new Map(
  Object.entries({
    max_tokens: "it reached its limit of tokens",
    max_turn_requests: "it reached its limit of model calls",
    refusal: "its model refused",
    cancelled: "its turn was cancelled",
  }),
);

/** The instructions that the agent's session hasn't been sent. */
export async function newsFor({ tx, task, run }: Talk) {
  return (await instructionsOf(tx.db, task.id)).filter(({ seq }) => seq > run.toldSeq);
}

export async function takeReply(talk: Talk, { id, result, error }: Message): Promise<void> {
  const { tx, task, run } = talk;
  const method = run.pending;
  // An error with no id says that the agent couldn't read the request.
  if (!method || (id !== run.requests && !(error && id === null))) return;
  run.pending = undefined;
  if (method === "session/prompt") {
    const isReport =
      TurnEnd.safeParse(result).data?.stopReason === "end_turn" &&
      !run.hasModelFailed &&
      (await newsFor(talk)).length === 0;
    await endDraft(talk, isReport ? verdictOf : undefined);
    await endSteps(talk);
    for (const question of run.questions.splice(0)) withdraw(talk, question);
    // Some agents answer a cancelled prompt with an error. The next prompt is due either way.
    if (run.isCancelled) return;
  }
  const isReopening = method === "session/load" || method === "session/resume";
  if (error && isReopening && error.code !== ERRORS.auth) return newSession(talk);
  if (error) return halt(talk, errorText(talk, method, error));

  switch (method) {
    case "initialize":
      return afterGreeting(talk, result);
    case "authenticate":
      return openSession(talk);
    case "session/new": {
      const opened = NewSession.safeParse(result).data;
      if (!opened) return halt(talk, "The agent's new session has no id.");
      run.session = opened.sessionId;
      await markRead(tx, task.id, 0);
      await logStep(talk, { step: "session", text: opened.sessionId });
      return setMode(talk);
    }
    case "session/load":
    case "session/resume":
      run.toldSeq = (await getSession(tx.db, task.id)).readSeq;
      return setMode(talk);
    case "session/set_mode":
      return;
    case "session/prompt":
      return afterTurn(talk, TurnEnd.safeParse(result).data?.stopReason);
  }
}

function errorText({ task, run }: Talk, method: Method, error: NonNullable<Message["error"]>): string {
  const words = shortened(`${error.message} ${inWords(error.data)}`.trim(), MAX_ERROR_LENGTH);
  const needsKey = error.code === ERRORS.auth || method === "authenticate" || SOUNDS_LIKE_KEY.test(words);
  if (!needsKey) return `The agent answered ${method} with an error: ${words}`;
  return `The agent isn't signed in: ${words}\n${keyAdvice(presetOf(task), run.authMethods)}`;
}

async function afterGreeting(talk: Talk, result: unknown): Promise<void> {
  const { protocolVersion, agentCapabilities: can, authMethods = [] } = Greeting.safeParse(result).data ?? {};
  if (protocolVersion !== PROTOCOL_VERSION)
    return halt(
      talk,
      `The agent speaks version ${protocolVersion ?? "?"} of ACP, and Farhand speaks ${PROTOCOL_VERSION}.`,
    );
  talk.run.authMethods = authMethods.slice(0, MAX_AUTH_METHODS).map(({ id }) => id);
  if (can?.loadSession) talk.run.reopensWith = "session/load";
  if (can?.sessionCapabilities?.resume) talk.run.reopensWith = "session/resume";
  const methodId = presetOf(talk.task).auth;
  return methodId ? request(talk, "authenticate", { methodId }) : openSession(talk);
}

async function openSession(talk: Talk): Promise<void> {
  const { tx, task, run } = talk;
  const sessionId = (await lastStep(tx.db, task.id, "session"))?.text;
  if (!sessionId || !run.reopensWith) return newSession(talk);
  run.session = sessionId;
  request(talk, run.reopensWith, { sessionId, cwd: run.cwd, mcpServers: [] });
}

const newSession = (talk: Talk) => request(talk, "session/new", { cwd: talk.run.cwd, mcpServers: [] });

function setMode(talk: Talk): void {
  const modeId = presetOf(talk.task).mode;
  if (modeId) request(talk, "session/set_mode", { sessionId: talk.run.session, modeId });
}

/** For an agent with a session and no open request. */
export async function prompt(talk: Talk, lastSeq: number): Promise<void> {
  const { run } = talk;
  const text = await promptText(talk);
  request(talk, "session/prompt", { sessionId: run.session, prompt: [{ type: "text", text }] });
  Object.assign(run, { toldSeq: lastSeq, lastText: undefined, isCancelled: false, questions: [], steps: 0 });
  run.hasModelFailed = false;
  await logStep(talk, { step: "prompt", text });
}

async function afterTurn(talk: Talk, stopReason: string | undefined): Promise<void> {
  const { tx, task, run } = talk;
  run.owesAnswer = false;
  // A message that came as the turn ended must not be lost.
  if ((await newsFor(talk)).length > 0) return;
  if (run.hasModelFailed) {
    const advice = SOUNDS_LIKE_KEY.test(run.lastText ?? "") ? ` ${keyAdvice(presetOf(task))}` : "";
    return halt(talk, `The agent didn't finish: its model call failed.${advice}`);
  }
  if (stopReason !== "end_turn")
    return halt(talk, `The agent didn't finish: ${STOP_REASONS.get(stopReason ?? "") ?? "it gave no known reason"}.`);
  await markRead(tx, task.id, (await getSession(tx.db, task.id)).lastSeq);
  const report = run.lastText ?? "The agent ended its turn without a report.";
  const verdict = verdictOf(report);
  if (verdict === "question") return void run.questions.push({ text: report });
  // The agent isn't told what may be said where others read.
  const isRaw = !(await getThread(tx.db, task.threadId)).isOwners;
  talk.hasEnded = true;
  await finishTask(tx, await getTask(tx.db, task.id), verdict, report, { isRaw });
}
