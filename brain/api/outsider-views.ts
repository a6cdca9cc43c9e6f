/** What a token with the scope `outsider` is shown. Each view lists the fields that it keeps, so a new field stays hidden. */
import type { FeedEntry } from "../../common/api/feed-views.ts";
import type { MessageFile, TaskView } from "../../common/api/views.ts";
import type { Db } from "../store/store.ts";
import { threadIdFor, threadNameFor, threadsFor } from "../threads/token-threads.ts";

/** Only the owner can answer an approval. So to an outsider, `waiting_user` always means a question. */
const stateOf = ({ state, awaitsApproval }: { state: TaskView["state"]; awaitsApproval?: boolean | undefined }) =>
  awaitsApproval ? "paused" : state;

/** For a task of one of the outsider's threads. Its results and questions are in that thread's messages. */
export function taskForOutsider(outsider: string, task: TaskView): TaskView {
  const { id, title, instructions, trust, ahead, createdAt, endedAt } = task;
  return {
    ...{ id, title, instructions, trust, ahead, createdAt, endedAt },
    ...{ machine: "", brief: "", preset: "", awaitsApproval: false },
    state: stateOf(task),
    machineState: task.state === "waiting_machine" ? "offline" : "online",
    thread: threadNameFor(outsider, task.thread) ?? "",
  };
}

/** Undefined if the entry is not for this outsider. */
export function entryForOutsider(outsider: string, entry: FeedEntry): FeedEntry | undefined {
  const { cursor, at } = entry;
  if (entry.type === "start" || entry.type === "gap") return entry;
  if (entry.type !== "message" && entry.type !== "task") return undefined;
  const thread = threadNameFor(outsider, entry.thread);
  if (thread === undefined) return undefined;
  return entry.type === "message"
    ? { cursor, at, type: "message", thread, from: entry.from, text: entry.text }
    : { cursor, at, type: "task", thread, id: entry.id, title: entry.title, state: stateOf(entry) };
}

/**
 * The cursor of the last feed entry that the outsider can see, or 0. A client that waited for a later cursor might wait
 * for ever.
 */
export async function lastCursorForOutsider(db: Db, outsider: string): Promise<number> {
  // Quotes inside a text are escaped, so only the field itself can match.
  const naming = db.selectFrom("feed").where("body", "like", `%"thread":"${threadIdFor(outsider, "")}%`);
  return (await naming.select("cursor").orderBy("cursor", "desc").limit(1).executeTakeFirst())?.cursor ?? 0;
}

/** Whether a message in one of the outsider's threads lists the file. */
export async function isFileForOutsider(db: Db, outsider: string, id: string): Promise<boolean> {
  const messages = await db
    .selectFrom("messages")
    .select("files")
    .where("threadId", "in", threadsFor(db, outsider))
    .where("files", "is not", null)
    .$narrowType<{ files: string }>()
    .execute();
  return messages.some(({ files }) => (JSON.parse(files) as MessageFile[]).some((file) => file.id === id));
}
