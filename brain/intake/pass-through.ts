/** A thread's later triggers go straight to the Workers that subscribe to it, with no Router call. */

import { passCommands } from "../plugins/skills.ts";
import { append } from "../sessions/sessions.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Trust } from "../store/tables.ts";
import { passAttachments } from "../tasks/attachments.ts";
import { getFolder } from "../tasks/folder-record.ts";
import { isHandedOver } from "../tasks/presets.ts";
import { obstacleToReopening, reopen } from "../tasks/reopen.ts";
import { changeTask, getTask, linkTriggers, mayResume, type Task, tellWorker } from "../tasks/tasks.ts";
import { isPersons } from "../triggers/gate.ts";
import { keepAwaiting, subscribersOf } from "../triggers/subscriptions.ts";
import { factsOf, type Trigger, triggerText } from "../triggers/triggers.ts";

/** The tasks that get a thread's trigger: its open subscribers, or else the last to end, if that can be reopened. */
export async function recipientsOf(db: Db, thread: string, trust: Trust): Promise<Task[]> {
  const tasks = (await subscribersOf(db, thread)).filter((task) => !isHandedOver(task));
  const open = tasks.filter(({ endedAt }) => endedAt === null);
  const [last] = tasks;
  if (open.length > 0 || !last) return open;
  const { review } = await getFolder(db, last.id);
  // The owner may be giving a verdict on the task's changes, which is for the Router to handle.
  if (last.state === "cancelled" || review === "discarded" || (review === "pending" && trust === "owner")) return [];
  return (await obstacleToReopening(db, last, trust)) ? [] : [last];
}

export async function passOn(tx: Tx, recipients: Task[], trigger: Trigger): Promise<void> {
  const asked = isPersons(factsOf(trigger));
  const origin = { trust: trigger.trust, triggerIds: [trigger.id], asked, isAside: !trigger.isAddressed };
  const text = triggerText(trigger);
  for (const { id, endedAt } of recipients) {
    if (endedAt !== null) await reopen(tx, await getTask(tx.db, id), trigger.trust);
    const task = await getTask(tx.db, id);
    await keepAwaiting(tx, task, trigger.threadId);
    if (asked && (await mayResume(tx.db, task, origin))) {
      await tellWorker(tx, task, text, origin);
      await passCommands(tx, task, origin, trigger.text);
      continue;
    }
    // A Worker that is waiting for the owner isn't woken. It reads this once the owner has answered.
    const effect = task.state === "waiting_user" && !task.awaitsApproval ? "passive" : "waking";
    await append(tx, id, { kind: "input", source: "trigger", text }, effect);
    await linkTriggers(tx, id, origin);
    await passAttachments(tx, task, text, origin);
    if (trigger.trust !== "owner") await changeTask(tx, task, { trust: trigger.trust });
  }
}
