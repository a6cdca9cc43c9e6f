/**
 * Repeats in the owner's chat whatever still needs their attention. Work that began at a terminal or in the dashboard
 * is reported there, but the owner may have left. This module follows the feed with a delay of one minute.
 */
import type { FeedEntry } from "../../common/api/feed-views.ts";
import { quoted } from "../../common/literal.ts";
import { HOUR_MS, MINUTE_MS } from "../../common/time.ts";
import { describeApproval } from "../calls/approval-waits.ts";
import { feedCursor, readFeed } from "../store/feed.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Db, Store, Tx } from "../store/store.ts";
import { postForRouter } from "../threads/notices.ts";
import { MAIN_THREAD } from "../threads/threads.ts";
import { isOwnerLooking, lastTouch } from "./attention.ts";
import { changeOf, type Notice } from "./notices.ts";

/** Time for an owner who is still there to answer. */
const WAIT_MS = MINUTE_MS;
/** If a task took less time than this, the owner probably stayed to see its result. */
const QUICK_TASK_MS = 2 * MINUTE_MS;
/** Older entries are from before the chat was paired. */
const OLDEST_MS = HOUR_MS;

/** Of the owner's chats at that source, the one in which they last wrote. */
const latestChat = (db: Db, source: string) =>
  db
    .selectFrom("threads")
    .select("id")
    .where((row) => row.and({ source, style: "chat", isOwners: 1 }))
    .orderBy("heardAt", "desc")
    .limit(1);

export async function alertInChat(store: Store, source: string): Promise<void> {
  let isBehind = true;
  while (isBehind) {
    isBehind = false;
    await store.transactIfDue(async (tx) => {
      const chat = await latestChat(tx.db, source).executeTakeFirst();
      if (!chat || (await isOwnerLooking(tx.db, tx.now))) return;
      const cursor = await readSaved(tx.db, source, "alerted");
      if (cursor === undefined) return save(tx, source, "alerted", String(await feedCursor(tx.db)));
      const entries = await readFeed(tx.db, Number(cursor));
      const firstFresh = entries.findIndex(({ at }) => Date.parse(at) > tx.now - WAIT_MS);
      const ripe = firstFresh < 0 ? entries : entries.slice(0, firstFresh);
      if (ripe.length === 0) return;
      await save(tx, source, "alerted", String(ripe.at(-1)?.cursor));
      for (const entry of ripe) await tx.attempt("alert the owner in a chat", () => alert(tx, source, chat.id, entry));
      isBehind = true;
    });
  }
}

async function alert(tx: Tx, source: string, chat: string, entry: FeedEntry): Promise<void> {
  const change = await changeOf(tx.db, entry);
  if (!change) return;
  const { item, notice, mayFlap } = change;
  const key = `alerted ${item}`;
  const told = await readSaved(tx.db, source, key);
  if (!notice) return told && !mayFlap ? save(tx, source, key, "") : undefined;
  const version = `version ${notice.version}`;
  if (told === version || Date.parse(entry.at) < tx.now - OLDEST_MS) return;
  const text = await textIfStillDue(tx.db, chat, entry, notice);
  if (!text) return;
  await save(tx, source, key, version);
  await postForRouter(tx, chat, text);
}

/**
 * The text of the alert, or undefined if none is needed. Work that began in a chat or at another source never needs
 * one, because it already alerts the owner.
 */
async function textIfStillDue(db: Db, chat: string, entry: FeedEntry, { body }: Notice): Promise<string | undefined> {
  const isSeen = ((await lastTouch(db)) ?? 0) >= Date.parse(entry.at);
  switch (entry.type) {
    case "task": {
      const { id, title, state, note = "" } = entry;
      const task = await taskWithStyle(db, id);
      if (task?.style !== "direct" || task.state !== state || (task.note ?? "") !== note) return undefined;
      const name = `${quoted(title)} (${id})`;
      if (state === "waiting_user") return `${name} has a question:\n${note}\nReply \`answer ${id} TEXT\`.`;
      if (state === "paused") return `${name} is paused. ${note}\nReply \`answer ${id} continue\` to resume it.`;
      const isQuick = Date.parse(entry.at) - task.createdAt < QUICK_TASK_MS;
      if ((isSeen || isQuick) && !(await wasSteeredFrom(db, id, chat))) return undefined;
      return `${name} ${state === "done" ? "is done" : "failed"}:\n${note}`;
    }
    case "approval": {
      const task = await taskWithStyle(db, entry.scope);
      return task && task.style !== "direct" ? undefined : describeApproval(db, entry.id, task);
    }
    case "incident": {
      const open = db.selectFrom("incidents").select("id").where("id", "=", entry.id).where("closedAt", "is", null);
      return (await open.executeTakeFirst()) && `Watchdog: ${body}`;
    }
    default: {
      const messages = db.selectFrom("messages").select("text").where("threadId", "=", MAIN_THREAD);
      const last = await messages.orderBy("position", "desc").limit(1).executeTakeFirst();
      return last?.text === body && !isSeen ? body : undefined;
    }
  }
}

const wasSteeredFrom = (db: Db, taskId: string, threadId: string) =>
  db
    .selectFrom("taskTriggers")
    .innerJoin("triggers", "triggers.id", "triggerId")
    .select("triggerId")
    .where((row) => row.and({ taskId, threadId }))
    .limit(1)
    .executeTakeFirst();

const taskWithStyle = (db: Db, id: string) =>
  db
    .selectFrom("tasks")
    .innerJoin("threads", "threads.id", "threadId")
    .select(["title", "trust", "state", "note", "createdAt", "style"])
    .where("tasks.id", "=", id)
    .executeTakeFirst();
