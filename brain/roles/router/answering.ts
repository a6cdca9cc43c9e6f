/** Makes sure that everyone who is owed a reply gets one, whatever the model does. */
import type { TurnEnding } from "../../loop/role.ts";
import type { Turn } from "../../loop/tool.ts";
import { append, wake } from "../../sessions/sessions.ts";
import { tellOfPost } from "../../threads/notices.ts";
import { post } from "../../threads/outbox.ts";
import { takeReasons } from "../../triggers/candidates.ts";
import { closeItems, type InboxItem, type ReadItem, readInbox, threadsOf, updateRead } from "../../triggers/inbox.ts";

const MAX_KEPT_AT_HAND = 100;

/** Only in these threads does the Router's plain text count as a reply. */
const isDirect = ({ style }: InboxItem) => style === "direct" || style === "token" || style === "mute";

const expectsWord = ({ kind }: InboxItem) => kind !== "candidate" && kind !== "offer";

/**
 * The items that haven't been answered yet. Acting on a task counts as an answer, unless a person is waiting for a
 * reply.
 */
function unheard(items: InboxItem[]): InboxItem[] {
  const heard = new Set(threadsOf(items.filter(({ answered }) => answered)));
  return items.filter(({ kind, style, threadId, answered, triggerId, touchedTask }) => {
    const isAwaited = kind === "message" && (style === "direct" || style === "token" || style === "chat");
    return !answered && (triggerId ? isAwaited || !touchedTask : !heard.has(threadId));
  });
}

const ledToNoTask = ({ kind, touchedTask }: InboxItem) => kind === "message" && touchedTask === null;

/** The Router sleeps once it has answered everything that it has read, or has had its last chance to. */
export async function afterTurn(turn: Turn, ending: TurnEnding): Promise<void> {
  const items = await readInbox(turn.tx.db, turn);
  const text = await takeReasons(turn.tx, items, ending.text);
  if (ending.calls === 0 && !ending.continues) return afterText(turn, items, { ...ending, text });
  const kept = await closeOldest(turn, items);
  if (ending.continues) await setLastChance(turn, 0);
  else await afterCalls(turn, kept);
}

/**
 * Closes the oldest items that have been dealt with, and returns the rest. Under a steady stream of new items no turn
 * closes the whole batch, so they would otherwise fill the inbox.
 */
async function closeOldest({ tx, since }: Turn, items: ReadItem[]): Promise<InboxItem[]> {
  const owed = new Set(unheard(items).filter(expectsWord));
  const oldest = items.filter((item) => item.seq <= since && !owed.has(item)).slice(0, -MAX_KEPT_AT_HAND);
  await closeItems(tx, oldest);
  return items.filter((item) => !oldest.includes(item));
}

async function setLastChance(turn: Turn, lastChance: 0 | 1): Promise<void> {
  await updateRead(turn.tx.db, turn).set({ lastChance }).execute();
}

async function afterCalls(turn: Turn, items: InboxItem[]): Promise<void> {
  if (unheard(items).length === 0) {
    if (!items.some((item) => ledToNoTask(item) && !item.lastChance)) return closeItems(turn.tx, items);
    // A model that makes one call at a time may have said "On it" and have yet to delegate.
    await setLastChance(turn, 1);
  }
  await wake(turn.tx, turn.session);
}

async function afterText(turn: Turn, items: InboxItem[], { text, remindedAfter }: TurnEnding): Promise<void> {
  const { tx, session } = turn;
  const owed = unheard(items).filter(expectsWord);
  const waiting = threadsOf(owed);
  const ignored = threadsOf(owed.filter(isDirect).filter(ledToNoTask));
  const meant = owed.length > 0 ? owed : items.filter((item) => expectsWord(item) && !item.lastChance);
  const [thread, ...others] = threadsOf(meant);
  if (text && thread && others.length === 0 && meant.every(isDirect)) {
    await answerThread(turn, thread, text);
  } else if (waiting.length > 0 && remindedAfter === undefined && (text || ignored.length > 0)) {
    const reminder = `[Nothing was posted. Use reply for each thread that is waiting: ${waiting.join(", ")}.]`;
    await append(tx, session, { kind: "input", source: "reminder", text: reminder }, "waking");
    return;
  } else {
    for (const silent of ignored) await post(tx, silent, "The model gave no answer to that. Try asking again.");
  }
  await closeItems(tx, await readInbox(tx.db, turn));
}

/**
 * Posts the Router's reply. It counts as the answer to the thread's messages that the Router had read, and to the
 * reports that it mentions. If it matches nothing, it answers the oldest report. So answering one report in a batch
 * doesn't lose the others.
 */
export async function answerThread(turn: Turn, thread: string, text: string, detail?: string): Promise<void> {
  const { tx, session } = turn;
  await post(tx, thread, text, detail);
  await tellOfPost(tx, thread, text, session);
  const waiting = (await readInbox(tx.db, turn)).filter(({ threadId, answered }) => threadId === thread && !answered);
  const mentioned = (mark: string) => text.toLowerCase().includes(mark.toLowerCase());
  const covered = waiting.filter(({ marks }) => marks?.split("\n").some(mentioned) ?? true);
  for (const { id } of covered.length > 0 ? covered : waiting.slice(0, 1)) {
    await tx.db.updateTable("inbox").set({ answered: 1 }).where("id", "=", id).execute();
  }
}
