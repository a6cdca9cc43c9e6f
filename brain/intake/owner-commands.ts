/** Commands that the owner types in a chat. Code carries them out, with no model involved. */
import { literal, quoted } from "../../common/literal.ts";
import { needsInWords } from "../../common/needs.ts";
import { answerApproval, needsOf } from "../machines/approvals.ts";
import { installProposal } from "../plugins/plugins.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import type { Decision } from "../store/tables.ts";
import { getTask, steerTask } from "../tasks/tasks.ts";
import { postDraft } from "../threads/drafts.ts";
import { alertOwner } from "../threads/notices.ts";
import { post } from "../threads/outbox.ts";
import type { Trigger } from "../triggers/triggers.ts";

/** Phones turn two hyphens into a dash, and people copy the backticks. */
const APPROVAL = /^`?(?:farhand )?(approve|deny) ([\da-f]{12})( (?:--|—|–)task)?`?\.?$/i;
const ANSWER = /^answer (task_\w+):?\s+(\S.*)$/is;
const POST = /^`?post (draft_\w+)`?\.?$/i;
const INSTALL = /^`?(?:farhand plugin )?install (plugin_\w+)`?\.?$/i;

/** Returns the reply to post. */
type Command = (tx: Tx, triggerId: string) => Promise<string>;

export function ownerCommandIn(text: string): Command | undefined {
  const [, verb, approval, forTask] = APPROVAL.exec(text.trim()) ?? [];
  if (verb && approval) {
    const decision = verb.toLowerCase() === "deny" ? "deny" : forTask ? "approve_for_task" : "approve";
    return (tx) => decide(tx, approval, decision);
  }
  const [, draft] = POST.exec(text.trim()) ?? [];
  if (draft) return (tx) => postDraft(tx, draft.toLowerCase());
  const [, plugin] = INSTALL.exec(text.trim()) ?? [];
  if (plugin) return async (tx) => `Installed ${literal((await installProposal(tx, plugin.toLowerCase())).name)}.`;
  const [, task, words] = ANSWER.exec(text.trim()) ?? [];
  return task && words ? (tx, triggerId) => answer(tx, task, words, triggerId) : undefined;
}

/** Carries out a command. In a thread that others read, the reply says only whether it worked. */
export async function carryOut(
  tx: Tx,
  command: Command,
  { id, threadId }: Trigger,
  isOwnersThread: boolean,
): Promise<void> {
  const { text, gist } = await command(tx, id).then(
    (text) => ({ text, gist: "Done." }),
    (error) =>
      error instanceof Rejection
        ? { text: error.message, gist: "That didn't work. I've told you why in private." }
        : Promise.reject(error),
  );
  await post(tx, threadId, isOwnersThread ? text : gist);
  if (!isOwnersThread) await alertOwner(tx, threadId, text);
}

async function decide(tx: Tx, id: string, decision: Decision): Promise<string> {
  await answerApproval(tx, id, decision);
  const approval = await tx.db.selectFrom("approvals").select("needs").where("id", "=", id).executeTakeFirstOrThrow();
  return `Telling the machine that it may${decision === "deny" ? " not" : ""} ${literal(needsInWords(needsOf(approval)))}.`;
}

async function answer(tx: Tx, id: string, text: string, triggerId: string): Promise<string> {
  const task = await getTask(tx.db, id);
  await steerTask(tx, task, text, { trust: "owner", triggerIds: [triggerId], asked: true });
  return `Passed on to ${quoted(task.title)}.`;
}
