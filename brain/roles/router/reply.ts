import { z } from "zod";
import { itemsWanted } from "../../loop/lists.ts";
import { defineTool, type Turn } from "../../loop/tool.ts";
import { getSession } from "../../sessions/sessions.ts";
import { isSharedRouter } from "../../store/ids.ts";
import { Rejection } from "../../store/rejection.ts";
import { fitsChat, MAX_CHAT_WORDS } from "../../threads/chat-length.ts";
import { type Draft, offerDraft } from "../../threads/drafts.ts";
import { repeatsPost } from "../../threads/notices.ts";
import { post } from "../../threads/outbox.ts";
import { findThread, getThread, MAIN_THREAD, ownersChat, type Thread } from "../../threads/threads.ts";
import { type InboxItem, readInbox, updateRead } from "../../triggers/inbox.ts";
import { subscriptionsOf } from "../../triggers/subscriptions.ts";
import { answerThread } from "./answering.ts";
import { ownerHasAsked, threadFor, visibleTask } from "./origin.ts";

/** After this many overlong attempts, the reply is sent as a file instead. */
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
    const { tx } = turn;
    const items = await readInbox(tx.db, turn);
    const id = await threadFor(turn, named.thread);
    if (!(await hasCause(turn, id, items)))
      throw new Rejection(
        "forbidden",
        `Not posted: nothing in ${id} calls for a word, and the owner hasn't asked for one.`,
      );
    const thread = await getThread(tx.db, id);
    const whole = detail && TASK_ID.test(detail) ? await reportOf(turn, detail, thread, items) : detail;
    if (mustBeDraft(turn, thread, items, text, whole)) {
      await answerWithDraft(turn, items, { thread: id, text: whole ? `${text}\n\n${whole}` : text });
      return {
        result: "Not posted yet: others read there, so the owner was shown it and told how to send it.",
        wake: false,
      };
    }
    const isOwed = items.some(({ threadId }) => threadId === thread.id);
    if (!isOwed && (await repeatsPost(tx.db, thread.id, text, turn)))
      return { result: "Not posted: that thread has been told of that task already.", wake: false };
    if (thread.style === "chat" && !fitsChat(text)) await sendBack(turn, items);
    await answerThread(turn, thread.id, text, whole);
    // A shared Router doesn't know about the owner's chat, so its posts to the owner are copied there.
    const chat = id === MAIN_THREAD && isSharedRouter(turn.session) && (await ownersChat(tx.db));
    if (chat) await post(tx, chat, text, whole);
    return { result: "Posted.", wake: false };
  },
});

/**
 * Whether the Router may post to this thread. Where others read, it may only answer, or report on a task that the
 * thread follows.
 */
async function hasCause({ tx: { db }, session }: Turn, id: string, items: InboxItem[]): Promise<boolean> {
  if (id === MAIN_THREAD || items.some(({ threadId }) => threadId === id)) return true;
  const thread = await findThread(db, id);
  if (isSharedRouter(session)) {
    // A shared Router may post only to its own audience, which several Routers may serve.
    const { audience } = await getSession(db, session);
    if (!thread || (await getSession(db, thread.router)).audience !== audience) return false;
  }
  if (!thread || thread.isOwners || ownerHasAsked(items)) return true;
  for (const taskId of items.flatMap((item) => item.taskId ?? [])) {
    if ((await subscriptionsOf(db, taskId)).some(({ threadId }) => threadId === id)) return true;
  }
  return false;
}

/**
 * The owner's Router has read private things. So its posts to others are drafts, unless the owner has just written the
 * exact text.
 */
function mustBeDraft({ session }: Turn, thread: Thread, items: InboxItem[], text: string, detail: string | undefined) {
  if (isSharedRouter(session) || thread.isOwners) return false;
  return Boolean(detail) || !(ownerHasAsked(items) && items.some(({ message }) => message?.includes(text)));
}

/** The draft is shown where the owner asked, and counts as the answer there. */
async function answerWithDraft(turn: Turn, items: InboxItem[], draft: Draft): Promise<void> {
  const asker = items.findLast(({ kind, isOwners }) => kind === "message" && isOwners)?.threadId ?? MAIN_THREAD;
  await offerDraft(turn.tx, asker, draft);
  await updateRead(turn.tx.db, turn)
    .set({ answered: 1 })
    .where("threadId", "=", asker)
    .where("kind", "=", "message")
    .execute();
}

/** Rejects an overlong reply, unless a long list was asked for or the model has repeatedly failed to shorten it. */
async function sendBack(turn: Turn, items: InboxItem[]): Promise<void> {
  if (items.some(({ message, overruns }) => overruns >= MAX_OVERRUNS || (message && itemsWanted(message, true))))
    return;
  await updateRead(turn.tx.db, turn)
    .set((row) => ({ overruns: row("overruns", "+", 1) }))
    .execute();
  throw new Rejection(
    "too_large",
    `Not posted: a chat takes at most ${MAX_CHAT_WORDS} words. Say the gist, with a link if there is one, and put the rest in detail.`,
  );
}

async function reportOf(turn: Turn, id: string, thread: Thread, items: InboxItem[]): Promise<string | undefined> {
  const { note, threadId, state } = await visibleTask(turn, id);
  if (thread.isOwners || (threadId === thread.id && state === "done") || ownerHasAsked(items)) return note ?? undefined;
  throw new Rejection("forbidden", `Not posted: the report of ${id} is not for this thread.`);
}
