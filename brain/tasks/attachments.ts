/** Which task gets which attachments. Sending them to its machine is in calls/attachments.ts. */
import { literal, quoted } from "../../common/literal.ts";
import { HOUR_MS } from "../../common/time.ts";
import type { Tx } from "../store/store.ts";
import type { Row, Trust } from "../store/tables.ts";
import { announce } from "../threads/notices.ts";
import { isPrivate } from "../threads/routers.ts";
import { getThread } from "../threads/threads.ts";

const MAX_NAMED = 20;
const OVERHEARD = "an outsider may have a say in that task. Attach it again, and ask for a new task";
const UNTRUSTED = "it came from an outsider, and that task has your trust. Quote or forward the file with your request";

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
    .innerJoin("threads", "threads.id", "threadId")
    .select(["attachments.id", "name", "threadId", "triggers.id as triggerId", "trust", "isOwners"])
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
  const isOutsiders = trust !== "owner" || task.trust !== "owner";
  for (const file of found) {
    const isAsked = triggerIds.includes(file.triggerId);
    // Whoever reads the thread that a file was sent in has it already.
    const isShared = file.isOwners === 0 && (isAsked || file.threadId === task.threadId);
    const obstacle =
      file.trust === "owner"
        ? !isPrivate && !isShared && OVERHEARD
        : (!isOutsiders && UNTRUSTED) || (!isShared && file.threadId !== task.threadId && OVERHEARD);
    if (!obstacle) await addAttachment(tx, task.id, file.id, file.name);
    else if (isAsked || (obstacle === UNTRUSTED && named.includes(file.id)))
      await announce(
        tx,
        file.threadId,
        `${quoted(task.title)} was not given ${literal(file.name)}, because ${obstacle}.`,
      );
  }
}

async function isOwnersAlone({ db }: Tx, task: Task): Promise<boolean> {
  const thread = await getThread(db, task.threadId);
  return isPrivate(thread) && (task.trust === "owner" || thread.style === "direct");
}

/** A second file of the same name gets a number in front. Some file systems ignore case. */
async function addAttachment({ db, hint }: Tx, taskId: string, attachmentId: string, wanted: string): Promise<void> {
  const others = await db.selectFrom("taskAttachments").select("name").where("taskId", "=", taskId).execute();
  const taken = new Set(others.map(({ name }) => name.toLowerCase()));
  let name = wanted;
  for (let number = 2; taken.has(name.toLowerCase()); number++) name = `${number}-${wanted}`;
  await db.insertInto("taskAttachments").values({ taskId, attachmentId, name }).execute();
  hint(`task:${taskId}`);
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
