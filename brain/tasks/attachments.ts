/** Which task gets which of the owner's attachments. Sending them to its machine is in calls/attachments.ts. */
import { literal, quoted } from "../../common/literal.ts";
import { HOUR_MS } from "../../common/time.ts";
import type { Tx } from "../store/store.ts";
import type { Row, Trust } from "../store/tables.ts";
import { announce } from "../threads/notices.ts";
import { getThread } from "../threads/threads.ts";

const MAX_NAMED = 20;

type Task = Row<"tasks">;

/**
 * Gives a task the attachments of the messages that caused an instruction, and those that its text names by id.
 * It also gets the thread's recent ones that no task has, since the Router may have asked a question first.
 */
export async function passAttachments(
  tx: Tx,
  task: Task,
  text: string,
  { trust, triggerIds }: { trust: Trust; triggerIds: string[] },
): Promise<void> {
  if (triggerIds.length === 0) return;
  const named = text.match(/attachment_\w+/g)?.slice(0, MAX_NAMED) ?? [];
  const threads = tx.db.selectFrom("triggers").select("threadId").where("id", "in", triggerIds);
  const given = tx.db.selectFrom("taskAttachments").select("attachmentId");
  const waiting = tx.db.selectFrom("inbox").select("triggerId").where("triggerId", "is not", null);
  const found = await tx.db
    .selectFrom("attachments")
    .innerJoin("triggers", "triggers.id", "triggerId")
    .select(["attachments.id", "name", "threadId", "triggers.id as triggerId"])
    .where("attachments.id", "not in", given.where("taskId", "=", task.id))
    .where((row) =>
      row.or([
        row("triggerId", "in", triggerIds),
        ...named.map((id) => row("attachments.id", "=", id)),
        row.and([
          row("threadId", "in", threads),
          row("createdAt", ">", tx.now - HOUR_MS),
          row("attachments.id", "not in", given),
          row("triggerId", "not in", waiting),
        ]),
      ]),
    )
    .orderBy("createdAt")
    .execute();
  if (found.length === 0) return;
  const isPrivate = trust === "owner" && (await isOwnersAlone(tx, task));
  for (const { id, name, threadId, triggerId } of found) {
    if (isPrivate) await addAttachment(tx, task.id, id, name);
    else if (triggerIds.includes(triggerId)) {
      const why = "an outsider may have a say in that task. Attach it again, and ask for a new task";
      await announce(tx, threadId, `${quoted(task.title)} was not given ${literal(name)}, because ${why}.`);
    }
  }
}

async function isOwnersAlone({ db }: Tx, task: Task): Promise<boolean> {
  const { isOwners, style } = await getThread(db, task.threadId);
  return isOwners === 1 && (task.trust === "owner" || style === "direct");
}

/** A second file of the same name gets a number in front. Some file systems ignore case. */
async function addAttachment({ db, hint }: Tx, taskId: string, attachmentId: string, wanted: string): Promise<void> {
  const others = await db.selectFrom("taskAttachments").select("name").where("taskId", "=", taskId).execute();
  const taken = new Set(others.map(({ name }) => name.toLowerCase()));
  let name = wanted;
  for (let number = 2; taken.has(name.toLowerCase()); number++) name = `${number}-${wanted}`;
  await db.insertInto("taskAttachments").values({ taskId, attachmentId, name }).execute();
  hint("awaited-jobs");
}

export async function copyAttachments(tx: Tx, from: string, to: string): Promise<void> {
  const rows = await tx.db.selectFrom("taskAttachments").selectAll().where("taskId", "=", from).execute();
  for (const { attachmentId, name } of rows) await addAttachment(tx, to, attachmentId, name);
}

/** The machine deletes a task's attachments with its folder, so a task that is sent back needs them again. */
export async function resetAttachments({ db }: Tx, taskId: string): Promise<void> {
  const unsent = { isDue: 1, sent: 0, jobId: null, failures: 0 } as const;
  await db.updateTable("taskAttachments").set(unsent).where("taskId", "=", taskId).execute();
}
