/** Files that came from a machine: images that a Worker looked at, and files that it handed to the owner. */
import { literal, quoted } from "../../../common/literal.ts";
import { newId } from "../../store/ids.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Tx } from "../../store/store.ts";
import { getTask } from "../../tasks/tasks.ts";
import { alertOwner } from "../../threads/notices.ts";

export const MAX_HANDED_BYTES = 25 * 1024 * 1024;
const MAX_TASK_BYTES = 100 * 1024 * 1024;

const IMAGE_MARKS = {
  "image/png": /^89504e47/,
  "image/jpeg": /^ffd8ff/,
  "image/gif": /^47494638/,
  "image/webp": /^52494646.{8}57454250/,
};

export function imageTypeOf(bytes: Buffer): string | undefined {
  return Object.entries(IMAGE_MARKS).find(([, mark]) => mark.test(bytes.toString("hex", 0, 12)))?.[0];
}

/** Stores a file for a task. The owner can download it if it has a `name`. */
export async function keepFile(tx: Tx, taskId: string, bytes: Buffer, name: string | null): Promise<string> {
  const { kept } = await tx.db
    .selectFrom("files")
    .select((row) => row.fn.sum<number | null>("size").as("kept"))
    .where("taskId", "=", taskId)
    .executeTakeFirstOrThrow();
  if (Number(kept) + bytes.length > MAX_TASK_BYTES)
    throw new Rejection("too_many", `A task's images and handed files may come to ${MAX_TASK_BYTES / 2 ** 20} MiB.`);
  const id = newId("file");
  await tx.db.insertInto("files").values({ id, taskId, name, size: bytes.length, bytes, createdAt: tx.now }).execute();
  return id;
}

export async function handFile(tx: Tx, taskId: string, path: string, bytes: Buffer): Promise<string> {
  // It becomes a file's name on the owner's computer, where a dot file might be read as settings.
  const name =
    path
      .replace(/^.*[/\\]/s, "")
      .replace(/^[.-]|[\p{C}<>:"|?*]/gu, "_")
      .slice(-200) || "file";
  const { title, threadId, isAhead } = await getTask(tx.db, taskId);
  if (isAhead) throw new Rejection("forbidden", "A task that works ahead sends nothing. Name the file in your report.");
  const id = await keepFile(tx, taskId, bytes, name);
  const size = bytes.length < 10_000 ? `${bytes.length} bytes` : `${Math.round(bytes.length / 1000)} kB`;
  await alertOwner(
    tx,
    threadId,
    `${quoted(title)} has a file for you: ${literal(name)} (${size}). Save it with \`farhand file get ${id}\`.`,
    id,
  );
  const caller = await tx.db.selectFrom("servedTasks").select("id").where("threadId", "=", threadId).executeTakeFirst();
  return caller ? `The owner, and the agent that asked, have been sent ${name}.` : `The owner has been sent ${name}.`;
}
