/** Tells the Router what has become of a remote task. Whatever the other agent says is an outsider's word. */
import { createHash, randomUUID } from "node:crypto";
import { MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS } from "../../../common/limits.ts";
import { literal, quoted } from "../../../common/literal.ts";
import type { Tx } from "../../store/store.ts";
import { changeRemoteTask, linkRemoteTask, type RemoteTask, unsentMessages } from "../../tasks/remote-tasks.ts";
import { alertOwner } from "../../threads/notices.ts";
import { describeAttachments, insertAttachment } from "../../triggers/attachments.ts";
import { tellRouter } from "../../triggers/inbox.ts";
import { recordTrigger, triggerText } from "../../triggers/triggers.ts";
import type { TheirMessage, TheirTask } from "./client.ts";
import { filesOf, type Part, textOf } from "./protocol.ts";

const MAX_TEXT_LENGTH = 30_000;
/** So that an agent can't wake the Router again and again. Its task's end is always told. */
const MAX_ANSWERS_UNASKED = 5;

type Outcome = RemoteTask["outcome"];

const ENDS = new Map<string, { verb: string; outcome: Outcome }>([
  ["TASK_STATE_COMPLETED", { verb: "is done", outcome: null }],
  ["TASK_STATE_FAILED", { verb: "failed", outcome: "failed" }],
  ["TASK_STATE_REJECTED", { verb: "was rejected", outcome: "failed" }],
  ["TASK_STATE_CANCELED", { verb: "was cancelled", outcome: "cancelled" }],
]);
const WAITS = new Map([
  ["TASK_STATE_INPUT_REQUIRED", "has a question"],
  ["TASK_STATE_AUTH_REQUIRED", "needs an authorization"],
]);

export const nameOf = ({ title, id, agent }: RemoteTask) => `${quoted(title)} (${id}, with ${agent})`;

/** Takes in the task as its agent shows it now. */
export async function hearTask(tx: Tx, task: RemoteTask, theirs: TheirTask): Promise<void> {
  const { state = "", message } = theirs.status;
  await changeRemoteTask(tx, task.id, { theirTaskId: theirs.id, theirContextId: theirs.contextId ?? null });
  const [end, wait] = [ENDS.get(state), WAITS.get(state)];
  if (end) {
    if (task.state === "cancelling" && state === "TASK_STATE_CANCELED")
      return stopFollowing(tx, task, "was cancelled.", "cancelled");
    const made = theirs.artifacts.map(({ parts }) => parts);
    const last = theirs.history.findLast(({ role }) => role === "ROLE_AGENT");
    const said = message ?? (made.length === 0 ? last : undefined);
    await tell(tx, task, end.verb, [...made, said?.parts ?? []]);
    return finish(tx, task, end.outcome);
  }
  if (task.state === "cancelling") return;
  if (!wait) return changeRemoteTask(tx, task.id, { state: "working" });
  // Just after an answer, the agent may still show the question.
  const text = textIn([message?.parts ?? []]);
  const told = createHash("sha256").update(`${state} ${message?.messageId} ${text}`).digest("hex");
  if (told === task.told) return;
  await changeRemoteTask(tx, task.id, { state: "waiting_user", told });
  if (await mayInterrupt(tx, task)) await tell(tx, task, wait, [[{ text, filename: undefined }]]);
}

/** For an agent that answers with a message in place of a task. */
export async function hearMessage(tx: Tx, task: RemoteTask, { contextId, parts }: TheirMessage): Promise<void> {
  await tell(tx, task, "has an answer", [parts]);
  if (task.theirTaskId) return;
  await changeRemoteTask(tx, task.id, { theirContextId: contextId ?? task.theirContextId });
  await finish(tx, task, null);
}

/** A message that is still unsent begins a new task of the agent's, in the same context. */
async function finish(tx: Tx, { id }: RemoteTask, outcome: Outcome): Promise<void> {
  const goesOn = (await unsentMessages(tx.db, id)).length > 0;
  await changeRemoteTask(
    tx,
    id,
    goesOn ? { theirTaskId: null, state: "working", told: "" } : { state: "ended", outcome },
  );
}

/** Posts why, with no model call. `why` follows the task's name. */
export async function stopFollowing(tx: Tx, task: RemoteTask, why: string, outcome: Outcome = "failed"): Promise<void> {
  await tx.db.deleteFrom("remoteMessages").where("taskId", "=", task.id).execute();
  await changeRemoteTask(tx, task.id, { state: "ended", outcome });
  await alertOwner(tx, task.threadId, `${nameOf(task)} ${why}`);
}

async function mayInterrupt({ db }: Tx, { id, askedAt }: RemoteTask): Promise<boolean> {
  const answers = await db
    .selectFrom("remoteTaskTriggers")
    .innerJoin("triggers", "triggers.id", "triggerId")
    .select("triggerId")
    .where("taskId", "=", id)
    .where("isAnswer", "=", 1)
    .where("receivedAt", ">=", askedAt)
    .execute();
  return answers.length < MAX_ANSWERS_UNASKED;
}

/** Each group is an artifact or a message. An artifact's text may have come in pieces, which are joined as they are. */
function textIn(groups: Part[][]): string {
  const pieceOf = (part: Part) =>
    part.text ?? (part.url ? `\nA file that was not fetched: ${part.url}\n` : `\n${textOf(part) ?? ""}\n`);
  const texts = groups.map((parts) => parts.map(pieceOf).join("").trim());
  const text = [...new Set(texts)].filter(Boolean).join("\n\n");
  const over = text.length - MAX_TEXT_LENGTH;
  return over > 0 ? `${text.slice(0, MAX_TEXT_LENGTH)}\n(${over} more characters are left out.)` : text;
}

async function tell(tx: Tx, task: RemoteTask, verb: string, groups: Part[][]): Promise<void> {
  const { id, agent, title, threadId } = task;
  const offered = filesOf(groups.flat());
  const files = offered.filter(({ bytes }) => bytes.length <= MAX_ATTACHMENT_BYTES).slice(0, MAX_ATTACHMENTS);
  const dropped =
    offered.length > files.length ? `\n(Files over the limits, not kept: ${offered.length - files.length}.)` : "";
  const text = `${nameOf(task)} ${verb}:\n${textIn(groups) || "(No text.)"}${dropped}`;
  const trigger = await recordTrigger(tx, {
    ...{ source: "agent", sourceId: randomUUID(), threadId, trust: "outsider", text },
    facts: { kind: "event", sender: `the agent ${agent}` },
    ...{ route: "router", outcome: "waiting", why: "The Router gave that agent a task." },
  });
  await linkRemoteTask(tx, id, [trigger.id], 1);
  const attachments: string[] = [];
  for (const { name, bytes } of files) {
    const file = await insertAttachment(tx, name, bytes, trigger.id);
    attachments.push(file);
    const advice = `Save it with \`farhand file get ${file}\`.`;
    await alertOwner(tx, threadId, `${nameOf(task)} has a file for you: ${literal(name.slice(0, 100))}. ${advice}`);
  }
  await tellRouter(tx, {
    ...{ kind: "event", threadId, trust: "outsider", triggerId: trigger.id, fallback: text },
    marks: [id, title].join("\n"),
    shown: [triggerText(trigger), ...(await describeAttachments(tx.db, attachments))].join("\n\n"),
  });
}
