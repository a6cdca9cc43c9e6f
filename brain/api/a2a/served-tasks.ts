/** Beginning, finding, listing and cancelling the tasks of one caller. */
import { createHash, randomUUID } from "node:crypto";
import { MAX_ATTACHMENTS } from "../../../common/limits.ts";
import { filesOf, textOf } from "../../calls/a2a/protocol.ts";
import { ownerCommandIn } from "../../intake/owner-commands.ts";
import type { ServedState } from "../../store/a2a-tables.ts";
import { once } from "../../store/idempotency.ts";
import { newId } from "../../store/ids.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db, Store, Tx } from "../../store/store.ts";
import { cancelRemoteTask, openRemoteTasks } from "../../tasks/remote-tasks.ts";
import { cancelTask, openTasks } from "../../tasks/tasks.ts";
import { findThread } from "../../threads/threads.ts";
import { threadIdFor, threadNameFor } from "../../threads/token-threads.ts";
import { storeAttachment } from "../../triggers/attachments.ts";
import type { Caller } from "../auth/tokens.ts";
import type { ApiContext } from "../http/route.ts";
import { sendMessage } from "../send-message.ts";
import { RpcError } from "./errors.ts";
import type { ListRequest, Message } from "./requests.ts";
import { hasEnded, refreshed, type ServedTask, setStatus } from "./status.ts";

const MAX_TEXT_LENGTH = 100_000;
const REFRESHED_FOR_A_LIST = 200;

type Sender = Pick<ApiContext, "agent" | "sources"> & { caller: Caller };

/** A token's name has no space, so the three kinds can't be confused. */
export const keyOf = ({ outsider, token }: Caller) =>
  outsider ? `outsider ${outsider}` : token ? `full ${token}` : "owner";

const tasksOf = (db: Db, caller: Caller) => db.selectFrom("servedTasks").where("caller", "=", keyOf(caller));

/** As it is stored, which may be out of date. Another caller's task doesn't exist. */
async function ownTask(db: Db, caller: Caller, id: string): Promise<ServedTask> {
  const task = await tasksOf(db, caller).selectAll().where("id", "=", id).executeTakeFirst();
  if (!task) throw new RpcError("TASK_NOT_FOUND", `There is no task "${id}".`);
  return task;
}

export async function currentTask(store: Store, caller: Caller, id: string): Promise<ServedTask> {
  await store.transactIfDue(async (tx) => refreshed(tx, await ownTask(tx.db, caller, id)));
  return ownTask(store.db, caller, id);
}

/** Returns the id of the message's task. A message that comes again changes nothing, and gets the same id. */
export async function takeMessage(tx: Tx, sender: Sender, message: Message): Promise<string> {
  const content = contentOf(message);
  // With a full token, these words would approve a command or install a plugin.
  if (!sender.caller.outsider && ownerCommandIn(content.text))
    throw new RpcError("UNSUPPORTED_OPERATION", "Approvals and the owner's other commands aren't taken over A2A.");
  const digest = (data: string | Buffer) => createHash("sha256").update(data).digest("hex");
  // No header holds a line break, so no Idempotency-Key can be the same.
  const key = `a2a\n${digest(`${keyOf(sender.caller)}\n${message.messageId}`)}`;
  const request = [message.taskId, content.text, content.files.map(({ name, bytes }) => [name, digest(bytes)])];
  const isRepeat = await tx.db.selectFrom("idempotencyKeys").select("key").where("key", "=", key).executeTakeFirst();
  return once(tx, key, request, () => admitMessage(tx, sender, message, content)).catch((error) => {
    throw isRepeat && error instanceof Rejection
      ? new RpcError("INVALID_PARAMS", "That messageId was used for a different message.")
      : error;
  });
}

function contentOf({ parts }: Message) {
  if (parts.some(({ url }) => typeof url === "string"))
    throw new RpcError("CONTENT_TYPE_NOT_SUPPORTED", "No URL is fetched. Send the file's bytes in a raw part.");
  const text = parts.flatMap((part) => textOf(part) ?? []).join("\n\n");
  const files = filesOf(parts);
  if (text.length > MAX_TEXT_LENGTH)
    throw new RpcError("INVALID_PARAMS", `A message's text and data are at most ${MAX_TEXT_LENGTH} characters.`);
  if (files.length > MAX_ATTACHMENTS)
    throw new RpcError("INVALID_PARAMS", `A message has at most ${MAX_ATTACHMENTS} files.`);
  if (!text.trim() && files.length === 0) throw new RpcError("INVALID_PARAMS", "The message is blank.");
  return { text, files };
}

async function admitMessage(tx: Tx, sender: Sender, message: Message, content: ReturnType<typeof contentOf>) {
  const { caller } = sender;
  const open = message.taskId ? await taskToContinue(tx, caller, message.taskId, message.contextId) : undefined;
  const id = open?.id ?? newId("a2a");
  const threadId =
    open?.threadId ?? (await freeThread(tx, caller, message.contextId)) ?? threadIdFor(caller.outsider, id);
  const afterPosition = (await findThread(tx.db, threadId))?.lastPosition ?? 0;
  const attachments: string[] = [];
  for (const { name, bytes } of content.files)
    attachments.push(await storeAttachment(tx, name, bytes, caller.outsider));
  const thread = threadNameFor(caller.outsider, threadId) ?? id;
  const { refusal } = await sendMessage(tx, sender, { text: content.text, thread, attachments });

  const task =
    open ??
    (await tx.db
      .insertInto("servedTasks")
      .values({
        ...{ id, caller: keyOf(caller), contextId: message.contextId ?? randomUUID(), threadId, afterPosition },
        ...{ state: "SUBMITTED", note: "", createdAt: tx.now, updatedAt: tx.now },
      })
      .returningAll()
      .executeTakeFirstOrThrow());
  if (refusal && !open) await setStatus(tx, task, { state: "REJECTED", note: refusal });
  return id;
}

async function taskToContinue(tx: Tx, caller: Caller, id: string, contextId: string | undefined) {
  const task = await refreshed(tx, await ownTask(tx.db, caller, id));
  if (contextId !== undefined && contextId !== task.contextId)
    throw new RpcError("INVALID_PARAMS", `The task ${id} is in another context.`);
  if (hasEnded(task))
    throw new RpcError(
      "UNSUPPORTED_OPERATION",
      `The task ${id} has ended. To go on, send its contextId and no taskId.`,
    );
  return task;
}

/**
 * A task goes on in the thread of its context's last one, and so with the same Worker. If that one is still open, or was
 * cut short and may yet post, it gets a thread of its own. So no two tasks' answers are ever mixed.
 */
async function freeThread(tx: Tx, caller: Caller, contextId: string | undefined): Promise<string | undefined> {
  if (contextId === undefined) return undefined;
  const inContext = tasksOf(tx.db, caller).selectAll().where("contextId", "=", contextId);
  const last = await inContext.orderBy("createdAt", "desc").limit(1).executeTakeFirst();
  if (!last) return undefined;
  const { state, threadId } = await refreshed(tx, last);
  return state === "COMPLETED" || state === "FAILED" ? threadId : undefined;
}

/** A Router that has yet to act on the task's messages is stopped by `requireNotWithdrawn`. */
export async function cancelServedTask(tx: Tx, caller: Caller, id: string): Promise<ServedTask> {
  const task = await refreshed(tx, await ownTask(tx.db, caller, id));
  if (task.state === "CANCELED") return task;
  if (hasEnded(task)) throw new RpcError("TASK_NOT_CANCELABLE", `The task ${id} has already ended.`);
  for (const work of await openTasks(tx.db).selectAll().where("threadId", "=", task.threadId).execute())
    await cancelTask(tx, work);
  for (const remote of await openRemoteTasks(tx.db).where("threadId", "=", task.threadId).execute())
    await cancelRemoteTask(tx, remote);
  await tx.db.deleteFrom("timers").where("threadId", "=", task.threadId).execute();
  return setStatus(tx, task, { state: "CANCELED", note: "" });
}

/** The most recently changed come first. */
export async function listServedTasks(store: Store, caller: Caller, request: ListRequest) {
  const { contextId, status, pageToken, statusTimestampAfter: since, pageSize = 50 } = request;
  let matching = tasksOf(store.db, caller);
  if (contextId) matching = matching.where("contextId", "=", contextId);
  // A refresh moves a task to the front, where a later page would miss it.
  const open = matching.select("id").where("lastPosition", "is", null).orderBy("updatedAt").limit(REFRESHED_FOR_A_LIST);
  for (const { id } of pageToken ? [] : await open.execute()) await currentTask(store, caller, id);

  const state = status?.replace("TASK_STATE_", "");
  if (state && state !== "UNSPECIFIED") matching = matching.where("state", "=", state as ServedState);
  if (since) matching = matching.where("updatedAt", ">=", Date.parse(since));
  const { count } = await matching.select(({ fn }) => fn.countAll<number>().as("count")).executeTakeFirstOrThrow();
  const [at, id] = pageToken?.split(" ") ?? [];
  if (id) matching = matching.where((row) => row(row.refTuple("updatedAt", "id"), "<", row.tuple(Number(at), id)));
  const newest = matching.selectAll().orderBy("updatedAt", "desc").orderBy("id", "desc");
  const rows = await newest.limit(pageSize + 1).execute();
  const last = rows.length > pageSize ? rows[pageSize - 1] : undefined;
  const nextPageToken = last ? `${last.updatedAt} ${last.id}` : "";
  return { tasks: rows.slice(0, pageSize), nextPageToken, pageSize, totalSize: Number(count) };
}
