import { z } from "zod";
import { itemsWanted } from "../../loop/lists.ts";
import { defineTool, type Turn } from "../../loop/tool.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import { getTask } from "../../tasks/tasks.ts";
import { fitsChat, MAX_CHAT_WORDS } from "../../threads/chat-length.ts";
import { repeatsPost } from "../../threads/notices.ts";
import { getThread, type Thread } from "../../threads/threads.ts";
import { answerThread, type InboxItem, readInbox } from "../../triggers/inbox.ts";
import { subscriptionsOf } from "../../triggers/subscriptions.ts";
import { ownerHasAsked, threadFor } from "./origin.ts";

/** After so many, the reply goes as a file instead. */
const MAX_OVERRUNS = 2;
const TASK_ID = /^task_\w+$/;

export const reply = defineTool({
  name: "reply",
  description: "Post to a thread.",
  last: true,
  args: {
    text: z.string().trim().min(1).max(100_000),
    thread: z.string().optional().describe("May be left out when the newest messages share one."),
    detail: z.string().trim().max(100_000).optional(),
  },
  async run(turn, { text, detail, ...named }) {
    const { tx, read } = turn;
    const thread = await getThread(tx.db, await threadFor(turn, named.thread));
    const items = await readInbox(tx.db, read);
    if (!(await hasCause(tx.db, thread, items)))
      throw new Rejection(
        "forbidden",
        `Not posted: nothing in ${thread.id} calls for a word, and the owner hasn't asked for one.`,
      );
    const isOwed = items.some(({ threadId }) => threadId === thread.id);
    if (!isOwed && (await repeatsPost(tx.db, thread.id, text, turn)))
      return { result: "Not posted: that thread has been told of that task already.", wake: false };
    if (thread.style === "chat" && !fitsChat(text)) await sendBack(turn, items);
    const whole = detail && TASK_ID.test(detail) ? await reportOf(tx.db, detail, thread, items) : detail;
    await answerThread(tx, thread.id, text, read, whole);
    return { result: "Posted.", wake: false };
  },
});

/** Where others read, the agent speaks only when spoken to, or of a task that the thread has a part in. */
async function hasCause(db: Db, thread: Thread, items: InboxItem[]): Promise<boolean> {
  if (thread.isOwners || ownerHasAsked(items) || items.some(({ threadId }) => threadId === thread.id)) return true;
  for (const taskId of items.flatMap((item) => item.taskId ?? [])) {
    if ((await subscriptionsOf(db, taskId)).some(({ threadId }) => threadId === thread.id)) return true;
  }
  return false;
}

/** Lets a long reply through only if a long list was asked for, or the model can't be brought to shorten it. */
async function sendBack({ tx, read }: Turn, items: InboxItem[]): Promise<void> {
  if (items.some(({ message, overruns }) => overruns >= MAX_OVERRUNS || (message && itemsWanted(message, true))))
    return;
  await tx.db
    .updateTable("inbox")
    .set((row) => ({ overruns: row("overruns", "+", 1) }))
    .where("seq", "<=", read)
    .execute();
  throw new Rejection(
    "too_large",
    `Not posted: a chat takes at most ${MAX_CHAT_WORDS} words. Say the gist, with a link if there is one, and put the rest in detail.`,
  );
}

async function reportOf(db: Db, id: string, thread: Thread, items: InboxItem[]): Promise<string | undefined> {
  const { note, threadId, state } = await getTask(db, id);
  if (thread.isOwners || (threadId === thread.id && state === "done") || ownerHasAsked(items)) return note ?? undefined;
  throw new Rejection("forbidden", `Not posted: the report of ${id} is not for this thread.`);
}
