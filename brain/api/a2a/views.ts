/** A served task as A2A shows it. */
import { isUtf8 } from "node:buffer";
import { MAX_ATTACHMENT_BYTES } from "../../../common/limits.ts";
import { imageTypeOf } from "../../calls/results/files.ts";
import type { Db } from "../../store/store.ts";
import { storedFile } from "../../store/stored-file.ts";
import { isTokenThread } from "../../threads/token-threads.ts";
import type { ServedTask } from "./status.ts";

const MAX_HISTORY = 100;

/** What one answer may still carry. Files that don't fit are given by their URL, and older history is left out. */
export interface Room {
  bytes: number;
  /** Of the A2A endpoint. */
  url: string;
}

export const roomFor = (url: string): Room => ({ bytes: MAX_ATTACHMENT_BYTES, url });

function messageView({ id, contextId }: ServedTask, suffix: string | number, author: "user" | "agent", text: string) {
  const role = author === "user" ? "ROLE_USER" : "ROLE_AGENT";
  return { messageId: `${id}-${suffix}`, taskId: id, contextId, role, parts: [{ text }] };
}

export function statusView(task: ServedTask) {
  const { state, note, updatedAt } = task;
  const message = note ? messageView(task, `status-${updatedAt}`, "agent", note) : undefined;
  return { state: `TASK_STATE_${state}`, message, timestamp: new Date(updatedAt).toISOString() };
}

export async function taskView(db: Db, task: ServedTask, room: Room, shown: { history?: number; artifacts: boolean }) {
  const artifacts = shown.artifacts ? await artifactsOf(db, task, room) : undefined;
  const history = shown.history === 0 ? undefined : await historyOf(db, task, room, shown.history);
  return { id: task.id, contextId: task.contextId, status: statusView(task), artifacts, history };
}

async function historyOf(db: Db, task: ServedTask, room: Room, length = MAX_HISTORY) {
  const newest = await db
    .selectFrom("messages")
    .select(["position", "author", "text"])
    .where("threadId", "=", task.threadId)
    .where("position", ">", task.afterPosition)
    .$if(task.lastPosition !== null, (query) => query.where("position", "<=", task.lastPosition ?? 0))
    .orderBy("position", "desc")
    .limit(Math.min(length, MAX_HISTORY))
    .execute();
  const history = [];
  for (const { position, author, text } of newest) {
    if (text.length > room.bytes) break;
    room.bytes -= text.length;
    history.unshift(messageView(task, position, author, text));
  }
  return history;
}

/** The files that Workers sent during the task. An outsider gets them only from work that an outsider began. */
export function filesOfTask(db: Db, { threadId, createdAt, updatedAt, lastPosition }: ServedTask) {
  return db
    .selectFrom("files")
    .innerJoin("tasks", "tasks.id", "files.taskId")
    .innerJoin("folders", "folders.taskId", "tasks.id")
    .select(["files.id", "name", "size"])
    .where("threadId", "=", threadId)
    .where("name", "is not", null)
    .where("files.createdAt", ">=", createdAt)
    .$if(lastPosition !== null, (query) => query.where("files.createdAt", "<=", updatedAt))
    .$if(isTokenThread(threadId), (query) => query.where("outsiders", "=", 1))
    .$narrowType<{ name: string }>()
    .orderBy("files.createdAt");
}

const mediaTypeOf = (bytes: Buffer) =>
  imageTypeOf(bytes) ?? (isUtf8(bytes) && !bytes.includes(0) ? "text/plain" : "application/octet-stream");

/** The answer, and each file. `sent` has the ids of files to leave out. */
export async function artifactsOf(db: Db, task: ServedTask, room: Room, sent = new Set<string>()) {
  const artifacts: { artifactId: string; name: string; parts: object[] }[] = [];
  if (task.state === "COMPLETED" && task.note)
    artifacts.push({ artifactId: "answer", name: "answer", parts: [{ text: task.note }] });
  for (const { id, name, size } of await filesOfTask(db, task).execute()) {
    if (sent.has(id)) continue;
    const file = size <= room.bytes ? await storedFile(db, id) : undefined;
    const bytes = file && Buffer.from(file.bytes);
    room.bytes -= bytes?.length ?? 0;
    const content = bytes
      ? { raw: bytes.toString("base64"), mediaType: mediaTypeOf(bytes) }
      : { url: `${room.url}/tasks/${task.id}/files/${id}` };
    artifacts.push({ artifactId: id, name, parts: [{ ...content, filename: name }] });
  }
  return artifacts;
}
