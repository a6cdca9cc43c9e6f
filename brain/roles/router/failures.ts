/** What becomes of a Router's inbox when its step fails. */
import { diagnose, isRepairable, repair } from "../../loop/doctor.ts";
import type { Role, StepFailure } from "../../loop/role.ts";
import { getSession, isWoken, rest } from "../../sessions/sessions.ts";
import type { Tx } from "../../store/store.ts";
import { announce } from "../../threads/notices.ts";
import { post } from "../../threads/outbox.ts";
import { MAIN_THREAD } from "../../threads/threads.ts";
import { closeItems, isQueued, threadsOf, wholeInbox } from "../../triggers/inbox.ts";

export async function onFailure(tx: Tx, role: Role, session: string, failure: StepFailure): Promise<void> {
  if (!failure.final || !(await dropOutsiders(tx, role, session))) await keepMessages(tx, session, failure);
}

/**
 * Drops a batch of outsiders' items, so that outsiders can't lock the owner out. That happens if the model can't take
 * the batch, as when a provider's filter refuses it, or if the owner's items are queued behind it. The window then
 * restarts without the batch. Returns whether a batch was dropped.
 */
async function dropOutsiders(tx: Tx, role: Role, session: string): Promise<boolean> {
  const items = await wholeInbox(tx.db, session);
  const theirs = items.filter((item) => !isQueued(item) && item.trust !== "owner");
  if (theirs.length === 0) return false;
  const diagnosis = await diagnose(tx.db, await getSession(tx.db, session));
  const mayBeTheCause = diagnosis.condition === "failing" && isRepairable(diagnosis);
  if (!mayBeTheCause && !items.some((item) => isQueued(item) && item.trust === "owner")) return false;
  await closeItems(tx, theirs);
  const notice = `I set aside what outsiders had sent, and \`farhand triggers\` lists it as dropped. ${diagnosis.text}`;
  await announce(tx, MAIN_THREAD, notice);
  await repair(tx, role, await getSession(tx.db, session), true);
  if (theirs.length === items.length) await rest(tx, session);
  return true;
}

/** Keeps messages until the model works again. Reports don't wait: they are posted as they are. */
async function keepMessages(tx: Tx, session: string, failure: StepFailure): Promise<void> {
  const { cause, final, needsOwner } = failure;
  const items = await wholeInbox(tx.db, session);
  const triggers = items.filter(({ triggerId }) => triggerId !== null);
  const reports = items.filter(({ taskId }) => taskId !== null);
  if (final || triggers.length === 0) await rest(tx, session);
  // If the batch held only reports, this wakes the Router for the next batch, which it hasn't tried yet.
  await closeItems(tx, reports);
  const hasStopped = !isWoken(await getSession(tx.db, session));

  const outlook = hasStopped
    ? "Your message is kept, and I'll try it again with your next one or after a restart."
    : needsOwner
      ? "Your message is kept."
      : "I'll keep trying.";
  const messages = triggers.filter(({ kind, isOwners }) => kind === "message" && isOwners);
  for (const thread of threadsOf(messages.filter(({ warned }) => final || !warned))) {
    await post(tx, thread, `I can't go on yet. ${cause}\n${outlook}`);
  }
  // An outage is announced only if someone is waiting or the owner must act.
  const isFirst = (triggers.length > 0 || needsOwner) && (await failure.claimTelling());
  if (isFirst && messages.length === 0) await post(tx, MAIN_THREAD, cause);
  await tx.db.updateTable("inbox").set({ warned: 1 }).where("router", "=", session).execute();
}
