/** Turns an agent's updates into events in the task's log. */
import { clipped } from "../../loop/project.ts";
import type { AgentStep } from "../../sessions/events.ts";
import { reportToRouter } from "../../tasks/reports.ts";
import { changeTask, getTask } from "../../tasks/tasks.ts";
import { getThread } from "../../threads/threads.ts";
import { type ToolCall, Update } from "./messages.ts";
import { logStep, type Talk } from "./run.ts";

const MAX_TEXT_LENGTH = 100_000;
const MAX_DETAIL_LENGTH = 8000;
const MAX_PLAN_LENGTH = 2000;
const MAX_OPEN_CALLS = 50;
const MARKS = new Map(Object.entries({ completed: "[x]", in_progress: "[>]" }));

export const shortened = (text: string, most = MAX_DETAIL_LENGTH) => clipped(text, most, undefined);

/** Only updates to the open prompt count. Others repeat an earlier session while it loads, or are a subagent's. */
export async function takeUpdate(talk: Talk, params: unknown): Promise<void> {
  const { sessionId, update } = Update.safeParse(params).data ?? {};
  if (!update || sessionId !== talk.run.session || talk.run.pending !== "session/prompt") return;
  switch (update.sessionUpdate) {
    case "agent_message_chunk":
    case "agent_thought_chunk": {
      const step = update.sessionUpdate === "agent_message_chunk" ? "text" : "thought";
      return takeChunk(talk, step, update.content.text ?? `[${update.content.type}]`, update.messageId);
    }
    case "tool_call":
    case "tool_call_update":
      return void (await takeCall(talk, update));
    case "session_info_update":
      talk.run.hasModelFailed ||= update._meta.codex.threadStatus.type === "systemError";
      return;
    case "plan": {
      const lines = update.entries.map(({ content, status = "" }) => `- ${MARKS.get(status) ?? "[ ]"} ${content}`);
      const plan = shortened(lines.join("\n"), MAX_PLAN_LENGTH);
      await endDraft(talk);
      await logStep(talk, { step: "plan", text: plan });
      return changeTask(talk.tx, await getTask(talk.tx.db, talk.task.id), { plan: plan || null });
    }
  }
}

async function takeChunk(talk: Talk, step: "text" | "thought", text: string, id: string | undefined): Promise<void> {
  const { run } = talk;
  if (run.draft?.step !== step || run.draft.id !== id || run.draft.text.length >= MAX_TEXT_LENGTH) await endDraft(talk);
  run.draft = { step, id, text: shortened((run.draft?.text ?? "") + text, 2 * MAX_TEXT_LENGTH) };
}

/** `as` gives the step that a message is logged as, where that is more than text. */
export async function endDraft(talk: Talk, as?: (text: string) => AgentStep["step"]): Promise<void> {
  const { draft } = talk.run;
  talk.run.draft = undefined;
  const text = draft?.text.trim();
  if (!draft || !text) return;
  await logStep(talk, { step: draft.step === "text" && as ? as(text) : draft.step, text });
  if (draft.step === "text") talk.run.lastText = shortened(text, MAX_TEXT_LENGTH);
}

/** What it said before a tool call is no report. If the owner had interrupted it, that was its answer. */
async function beforeCall(talk: Talk): Promise<void> {
  const { tx, task, run } = talk;
  await endDraft(talk);
  if (run.owesAnswer && !run.isCancelled && run.lastText) {
    run.owesAnswer = false;
    await changeTask(tx, await getTask(tx.db, task.id), { note: run.lastText });
    // It may be thinking aloud, which isn't for a thread that others read.
    await reportToRouter(tx, task, "progress", run.lastText, !(await getThread(tx.db, task.threadId)).isOwners);
  }
  run.lastText = undefined;
}

/** Each update has only the fields that have changed. Returns the call as it stands. */
export async function takeCall(talk: Talk, update: ToolCall) {
  const { run } = talk;
  let call = run.calls.find(({ id }) => id === update.toolCallId);
  if (!call) {
    // An agent may add to a call that it has already reported as finished.
    if (update.title === undefined) return undefined;
    await beforeCall(talk);
    call = { id: update.toolCallId, tool: "other", title: "", input: "", output: "" };
    run.calls = [...run.calls.slice(1 - MAX_OPEN_CALLS), call];
  }
  call.tool = update.kind ?? call.tool;
  call.title = shortened(update.title ?? call.title);
  call.input = shortened(inWords(update.rawInput)) || call.input;
  call.output = shortened(outputOf(update) || call.output + (update._meta?.terminal_output_delta.data ?? ""));
  const hasEnded = update.status === "completed" || update.status === "failed";
  if (call.input || hasEnded || update.status === "in_progress")
    call.seq ??= await logStep(talk, { step: "call", tool: call.tool, text: call.title, input: call.input });
  if (hasEnded) {
    await logStep(talk, { step: "result", call: call.seq, text: call.output, isError: update.status === "failed" });
    run.calls = run.calls.filter((other) => other !== call);
  }
  return call;
}

/** For the end of a turn or of the process. */
export async function endSteps(talk: Talk): Promise<void> {
  await endDraft(talk);
  const text = "The agent reported no end of this.";
  for (const { seq } of talk.run.calls.splice(0))
    if (seq) await logStep(talk, { step: "result", call: seq, text, isError: true });
}

function outputOf({ content = [], rawOutput }: ToolCall): string {
  const marked = (mark: string, text: string | undefined) => (text ? [text.trimEnd().replace(/^/gm, mark)] : []);
  const parts = content.flatMap(({ content, path, oldText, newText }) =>
    path ? [path, ...marked("-", oldText), ...marked("+", newText)] : (content?.text ?? []),
  );
  return parts.join("\n") || inWords(rawOutput);
}

export function inWords(value: unknown): string {
  if (value === undefined || value === null) return "";
  if (typeof value !== "object") return String(value);
  try {
    return Object.keys(value).length > 0 ? JSON.stringify(value) : "";
  } catch {
    return "[nested too deeply to show]";
  }
}
