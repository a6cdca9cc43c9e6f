import { diagnose, isRepairable, repair } from "../../loop/doctor.ts";
import type { Role, StepFailure, TurnEnding } from "../../loop/role.ts";
import type { Turn } from "../../loop/tool.ts";
import { append, getSession, rest, wake } from "../../sessions/sessions.ts";
import type { Tx } from "../../store/store.ts";
import { announce } from "../../threads/notices.ts";
import { post } from "../../threads/outbox.ts";
import { MAIN_THREAD } from "../../threads/threads.ts";
import { takeReasons } from "../../triggers/candidates.ts";
import {
  answerThread,
  closeItems,
  type InboxItem,
  type ReadItem,
  readInbox,
  updateRead,
  wholeInbox,
} from "../../triggers/inbox.ts";

/** Sees that everyone who is owed a word gets one, whatever the model does. */

const MAX_KEPT_AT_HAND = 100;

const threadsOf = (items: InboxItem[]) => [...new Set(items.map(({ threadId }) => threadId))];

/** Only here does the Router's plain text count as a reply. */
const isDirect = ({ style }: InboxItem) => style === "direct" || style === "mute";

const expectsWord = ({ kind }: InboxItem) => kind !== "candidate" && kind !== "offer";

/** The items that haven't had a word yet. Where people don't sit waiting, a task is answer enough. */
function unheard(items: InboxItem[]): InboxItem[] {
  const heard = new Set(threadsOf(items.filter(({ answered }) => answered)));
  return items.filter(({ kind, style, threadId, answered, triggerId, touchedTask }) => {
    const isAwaited = kind === "message" && (style === "direct" || style === "chat");
    return !answered && (triggerId ? isAwaited || !touchedTask : !heard.has(threadId));
  });
}

const outsidersShown = (items: InboxItem[]) => items.filter(({ seq, trust }) => seq !== null && trust !== "owner");

const ledToNoTask = ({ kind, touchedTask }: InboxItem) => kind === "message" && touchedTask === null;

/** The Router sleeps once it has answered all that it has read, or has had its chance to. */
export async function afterTurn(turn: Turn, ending: TurnEnding): Promise<void> {
  const items = await readInbox(turn.tx.db, turn);
  const text = await takeReasons(turn.tx, items, ending.text);
  if (ending.calls === 0 && !ending.continues) return afterText(turn, items, { ...ending, text });
  const kept = await closeOldest(turn, items);
  if (ending.continues) await setLastChance(turn, 0);
  else await afterCalls(turn, kept);
}

/** Under a steady stream every turn has news, so none ends them all, and what is dealt with would fill the inbox. */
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
    await answerThread(tx, thread, text, turn);
  } else if (waiting.length > 0 && remindedAfter === undefined && (text || ignored.length > 0)) {
    const reminder = `[Nothing was posted. Use reply for each thread that is waiting: ${waiting.join(", ")}.]`;
    await append(tx, session, { kind: "input", source: "reminder", text: reminder }, "waking");
    return;
  } else {
    for (const silent of ignored) await post(tx, silent, "The model gave no answer to that. Try asking again.");
  }
  await closeItems(tx, await readInbox(tx.db, turn));
}

/** Reports don't wait for a model that is failing: they are posted as they are. Messages are kept for it. */
export async function onFailure(tx: Tx, session: string, failure: StepFailure): Promise<void> {
  const { cause, final, needsOwner } = failure;
  const items = await wholeInbox(tx.db, session);
  const triggers = items.filter(({ triggerId }) => triggerId !== null);
  const messages = triggers.filter(({ kind, isOwners }) => kind === "message" && isOwners);
  await closeItems(
    tx,
    items.filter(({ taskId }) => taskId !== null),
  );

  const outlook = final
    ? "Your message is kept, and I'll try it again with your next one or after a restart."
    : needsOwner
      ? "Your message is kept."
      : "I'll keep trying.";
  for (const thread of threadsOf(messages.filter(({ warned }) => final || !warned))) {
    await post(tx, thread, `I can't go on yet. ${cause}\n${outlook}`);
  }
  // An outage that keeps nobody waiting isn't worth a word.
  const isFirst = (triggers.length > 0 || needsOwner) && (await failure.claimTelling());
  if (isFirst && messages.length === 0) await post(tx, MAIN_THREAD, cause);
  await tx.db.updateTable("inbox").set({ warned: 1 }).where("router", "=", session).execute();
  if (final || triggers.length === 0) await rest(tx, session);
  // Outsiders' items that the Router has given up on would keep the owner's queued for ever.
  const left = await wholeInbox(tx.db, session);
  if (final && left.some(({ seq, trust }) => seq === null && trust === "owner"))
    await closeItems(tx, outsidersShown(left));
}

/**
 * An outsider's text that the model can't take, as when its provider's filter refuses it, must not shut the owner out.
 * So the outsiders' items are dropped, and the window starts afresh without them. Returns whether that was the case.
 */
export async function dropOutsiders(tx: Tx, role: Role, id: string): Promise<boolean> {
  const theirs = outsidersShown(await wholeInbox(tx.db, id));
  if (theirs.length === 0) return false;
  const diagnosis = await diagnose(tx.db, await getSession(tx.db, id));
  if (diagnosis.condition !== "failing" || !isRepairable(diagnosis)) return false;
  await closeItems(tx, theirs);
  const notice = `I set aside what outsiders had sent, and \`farhand triggers\` lists it as dropped. ${diagnosis.text}`;
  await announce(tx, MAIN_THREAD, notice);
  await repair(tx, role, await getSession(tx.db, id), true);
  if ((await wholeInbox(tx.db, id)).length === 0) await rest(tx, id);
  return true;
}
