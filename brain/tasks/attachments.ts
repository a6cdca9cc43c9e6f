/** Which task gets which attachments. Sending them to its machine is in calls/attachments.ts. */
import { literal, quoted } from "../../common/literal.ts";
import { HOUR_MS } from "../../common/time.ts";
import type { Tx } from "../store/store.ts";
import type { Row, Trust } from "../store/tables.ts";
import { announce } from "../threads/notices.ts";
import { isPrivate } from "../threads/routers.ts";
import { getThread } from "../threads/threads.ts";
import { copyHandedFile } from "../triggers/attachments.ts";

const MAX_NAMED = 20;
const OVERHEARD = "an outsider may have a say in that task. Attach it again, and ask for a new task";
const UNTRUSTED = "it came from an outsider, and that task has your trust. Quote or forward the file with your request";
const NOT_PRIVATE = "files pass only between tasks in which no outsider has a say. Download it, and attach it yourself";

type Task = Row<"tasks">;

/**
 * Gives a task the attachments of the messages behind an instruction, and any attachments or other tasks' files that
 * the instruction names by id. The task also gets the thread's recent attachments that no task has yet, because the
 * Router may have asked a question before delegating.
 */
export async function passAttachments(
  tx: Tx,
  task: Task,
  text: string,
  { trust, triggerIds }: { trust: Trust; triggerIds: string[] },
): Promise<void> {
  const handed = text.match(/\bfile_[\da-z]+/g)?.slice(0, MAX_NAMED) ?? [];
  if (handed.length > 0) await passHandedFiles(tx, task, trust, { column: "files.id", values: handed });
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

/**
 * Gives a task files that other tasks have handed over with `send`. This is how a file gets from one machine to
 * another, and the source machine has already applied its policy. Neither task may be open to an outsider's influence.
 * `trust` is the instruction's. Returns how many of the picked files the task now has.
 */
export async function passHandedFiles(
  tx: Tx,
  task: Task,
  trust: Trust,
  pick: { column: "files.id" | "files.taskId"; values: string[] },
): Promise<number> {
  const files = await tx.db
    .selectFrom("files")
    .innerJoin("tasks", "tasks.id", "files.taskId")
    .select(["files.id", "name", "trust"])
    .where(pick.column, "in", pick.values)
    .where("files.taskId", "!=", task.id)
    .where("name", "is not", null)
    .$narrowType<{ name: string }>()
    .orderBy("files.createdAt")
    .execute();
  if (files.length === 0) return 0;
  const mayGet = trust === "owner" && task.trust === "owner" && !task.isAhead && (await isOwnersAlone(tx, task));
  const passed = files.filter((file) => mayGet && file.trust === "owner");
  const refused = files.filter((file) => !passed.includes(file)).slice(0, MAX_NAMED);
  if (refused.length > 0) {
    const names = refused.map(({ name }) => literal(name)).join(", ");
    await announce(tx, task.threadId, `${quoted(task.title)} was not given ${names}, because ${NOT_PRIVATE}.`);
  }
  const given = tx.db.selectFrom("taskAttachments").select("name").where("taskId", "=", task.id);
  for (const { id } of passed) {
    if (await given.where("attachmentId", "=", id).executeTakeFirst()) continue;
    await addAttachment(tx, task.id, id, await copyHandedFile(tx, id));
  }
  return passed.length;
}

async function isOwnersAlone({ db }: Tx, task: Task): Promise<boolean> {
  const thread = await getThread(db, task.threadId);
  return isPrivate(thread) && (task.trust === "owner" || thread.style === "direct");
}

/** Prefixes a number if the name is taken. Names are compared without case, as some file systems do. */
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
