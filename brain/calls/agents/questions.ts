/** An agent's requests: for permission, and for the owner's answer. */
import { codeBlock, quoted } from "../../../common/literal.ts";
import { tellFollowers } from "../../tasks/followers.ts";
import { presetOf } from "../../tasks/presets.ts";
import { askOwner, changeTask, getTask } from "../../tasks/tasks.ts";
import { alertOwner } from "../../threads/notices.ts";
import { getThread } from "../../threads/threads.ts";
import { Elicitation, ERRORS, PermissionRequest, type RequestId } from "./messages.ts";
import { logStep, type Question, respond, type Talk } from "./run.ts";
import { endDraft, inWords, shortened, takeCall } from "./steps.ts";

const MAX_QUESTIONS = 20;
const MAX_QUESTION_LENGTH = 4000;
/** The heading is written by code, so nobody else's message can match. */
const OWNERS_VERDICT = /^\[Message from the owner\]\n\s*(yes|no)[.!]?\s*$/i;

export async function takeRequest(talk: Talk, id: RequestId, method: string, params: unknown): Promise<void> {
  const refuse = (code: number, message: string) => respond(talk, id, { error: { code, message } }, "a refusal");
  const read = method === "session/request_permission" ? permissionOf : method === "elicitation/create" && formOf;
  if (!read) return refuse(ERRORS.noMethod, "Method not found");
  const question = await read(talk, params);
  if (!question) return refuse(ERRORS.params, "Invalid params");
  const { run, task } = talk;
  const asked = { ...question, id };
  const isInTurn = run.pending === "session/prompt" && !run.isCancelled;
  if (!isInTurn || run.questions.length >= MAX_QUESTIONS) return withdraw(talk, asked);
  if (asked.options && presetOf(task).permissions !== "ask") return decide(talk, asked, "yes");
  run.questions.push(asked);
}

async function permissionOf(talk: Talk, params: unknown): Promise<Question | undefined> {
  const { toolCall, options } = PermissionRequest.safeParse(params).data ?? {};
  if (!toolCall || !options) return undefined;
  const call = await takeCall(talk, { ...toolCall, status: "in_progress" });
  const subject = [call?.title ?? "A step that it didn't describe", call?.input ?? inWords(toolCall.rawInput)];
  const text = `It asks for permission:\n${codeBlock(shortened(subject.join("\n").trim(), MAX_QUESTION_LENGTH))}\nAnswer with just "yes" or "no".`;
  const option = (kind: string) => options.find((one) => one.kind === kind)?.optionId;
  // The owner's yes is for one step, so it never becomes a standing permission.
  const standing = presetOf(talk.task).permissions === "ask" ? undefined : option("allow_always");
  return { text, options: { yes: option("allow_once") ?? standing, no: option("reject_once") } };
}

async function formOf(talk: Talk, params: unknown): Promise<Question | undefined> {
  const form = Elicitation.safeParse(params).data;
  if (!form) return undefined;
  await endDraft(talk);
  const fields = Object.entries(form.requestedSchema.properties ?? {}).map(([name, field]) => {
    const from = field.items ?? field;
    const choices = from.enum ?? (from.oneOf ?? from.anyOf)?.map(({ title }) => title);
    return `- ${[field.title ?? name, field.description, choices?.join(" / ")].filter(Boolean).join(": ")}`;
  });
  return { text: shortened([form.message, ...fields].join("\n"), MAX_QUESTION_LENGTH) };
}

function decide(talk: Talk, { id = "", options }: Question, verdict: "yes" | "no"): void {
  const optionId = options?.[verdict];
  const outcome = optionId === undefined ? { outcome: "cancelled" } : { outcome: "selected", optionId };
  respond(talk, id, { result: { outcome } }, verdict === "yes" && optionId ? "permission" : "no permission");
}

export function withdraw(talk: Talk, { id, options }: Question): void {
  const result = options ? { outcome: { outcome: "cancelled" } } : { action: "cancel" };
  if (id !== undefined) respond(talk, id, { result }, "a withdrawn question");
}

/** Asks the owner the oldest question, unless that has been done. */
export async function postQuestion(talk: Talk): Promise<void> {
  const [question] = talk.run.questions;
  if (!question || question.isPosted) return;
  question.isPosted = true;
  if (question.id !== undefined) await logStep(talk, { step: "question", text: question.text });
  const { tx } = talk;
  const task = await getTask(tx.db, talk.task.id);
  if (!question.options || (await getThread(tx.db, task.threadId)).isOwners) return askOwner(tx, task, question.text);
  // Others read the thread, and could answer a question there. Only the owner can resume a paused task.
  await changeTask(tx, task, { state: "paused", awaitsApproval: 0, note: question.text });
  const text = `${quoted(task.title)} is paused. ${question.text}\nReply \`answer ${task.id} yes\` or \`answer ${task.id} no\`.`;
  await alertOwner(tx, task.threadId, text);
  await tellFollowers(tx, task, text);
}

/** Returns whether the message was the owner's verdict on the permission that they were asked for. */
export function takeVerdict(talk: Talk, message: string): boolean {
  const [question] = talk.run.questions;
  const verdict = OWNERS_VERDICT.exec(message)?.[1]?.toLowerCase();
  if (!question?.options || !question.isPosted || !verdict) return false;
  talk.run.questions.shift();
  decide(talk, question, verdict === "yes" ? "yes" : "no");
  return true;
}
