/** Applies a model's reply and its effects, all in the step's transaction. */
import { type GatedReply, troubleOf } from "../models/gate.ts";
import type { ModelFailure, ModelReply } from "../models/model.ts";
import { claimTelling, noteTrouble } from "../models/troubles.ts";
import { callsOf, type Draft, type Logged, textOf } from "../sessions/events.ts";
import { type Held, holding } from "../sessions/held.ts";
import { append, changeSession, claimStep, getSession, isWoken, markRead, markWell } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import { type Botch, botchOf, MAX_BOTCHES, markupIn } from "./botches.ts";
import { answerIn, beginDraft, extendDraft, finalText } from "./drafts.ts";
import { giveUp, limitDrift } from "./giving-up.ts";
import type { Plan } from "./plan.ts";
import { hashOf } from "./project.ts";
import { logSetup, type Role } from "./role.ts";
import { applyCalls, deliverBy, type Turn } from "./tool.ts";

/** Returns the session and the events as they were written. Undefined if the reply came too late. */
export async function commitReply(tx: Tx, role: Role, plan: Plan, reply: GatedReply): Promise<Held | undefined> {
  const claimed = await claimStep(tx, plan.session);
  return claimed && holding(tx, claimed, (tx) => logReply(tx, role, plan, reply));
}

async function logReply(tx: Tx, role: Role, plan: Plan, { passedOver, ...reply }: GatedReply): Promise<void> {
  const { session, log, view, request, unfinished } = plan;
  const { id } = session;
  if (session.failures > 0 || session.trouble) await role.onRecovery(tx, id);
  await markWell(tx, id);
  if (passedOver) await tellOfFallback(tx, role, id, passedOver, reply);

  const tools = role.tools.map(({ spec }) => spec);
  const extended = unfinished && extendDraft(unfinished.draft, reply);
  const botch = extended ? markupIn(extended.text, tools) : botchOf(reply, tools);
  const draft = botch ? undefined : (extended ?? (await draftFrom(tx, role, plan, reply)));
  const botched = botch && ((log.findLast((event) => event.kind === "reply")?.botched ?? 0) % MAX_BOTCHES) + 1;

  await logSetup(tx, id, log, plan.setup);
  const seq = await append(
    tx,
    id,
    { kind: "reply", ...view, requestHash: hashOf(request), ...reply, draft, botched },
    "passive",
  );
  // `readSeq` hasn't moved, so the session stays due and the next step asks for the rest of the draft.
  if (draft?.next !== undefined) return;
  await markRead(tx, id, view.read);
  const turn = { tx, session: id, since: session.readSeq, read: view.read, reply: seq };

  let advanced = false;
  if (botch && botched) await askAgain(turn, role, reply, botch, botched);
  else if (draft) await conclude(turn, role, draft, log);
  else if (reply.finish === "filtered") await stopAtFilter(turn, role, reply);
  else advanced = await applyReply(turn, role, reply, log);

  const after = await getSession(tx.db, id);
  if (isWoken(after)) await limitDrift(tx, role, plan, reply, advanced);
  else if (session.drift > 0) await changeSession(tx, id, { drift: 0 });
}

async function draftFrom(tx: Tx, role: Role, { session, view }: Plan, reply: ModelReply): Promise<Draft | undefined> {
  const answer = answerIn(reply, role);
  return answer && beginDraft(answer, reply, await role.wanted(tx.db, session.id, view.read));
}

/** Returns whether the reply moved work along. */
async function applyReply(turn: Turn, role: Role, reply: ModelReply, log: Logged[]): Promise<boolean> {
  const calls = callsOf(reply);
  const { draft } = remindedOf(log) ?? {};
  const { advanced, ...applied } = await applyCalls({ ...turn, unseen: draft && finalText(draft) }, role.tools, calls);
  await role.afterTurn(turn, {
    text: textOf(reply),
    calls: calls.length,
    ...applied,
    remindedAfter: remindedAfter(log),
  });
  return advanced;
}

async function askAgain(turn: Turn, role: Role, reply: ModelReply, botch: Botch, count: number): Promise<void> {
  const { tx, session } = turn;
  const advice = botch.advice[count === 1 ? 0 : 1];
  const { continues: wasToldByResult } = await applyCalls(turn, role.tools, callsOf(reply), advice);
  if (!wasToldByResult)
    await append(tx, session, { kind: "input", source: "retry", text: `[Nobody saw that: ${advice}]` }, "waking");
  if (count === MAX_BOTCHES)
    await giveUp(tx, role, session, { text: botch.cause, fault: "replies", model: reply.model });
}

async function stopAtFilter(turn: Turn, role: Role, reply: ModelReply): Promise<void> {
  await applyCalls(turn, role.tools, callsOf(reply), "the provider stopped your reply.");
  const text = `The model's provider stopped its reply (${reply.finishReason}).`;
  await giveUp(turn.tx, role, turn.session, { text, fault: "replies", model: reply.model });
}

/** Delivers a draft the way that the model first meant to: by its call, or as its text. */
async function conclude(turn: Turn, role: Role, draft: Draft, log: Logged[]): Promise<void> {
  const { call, cut } = draft;
  const text = finalText(draft);
  if (cut || call) {
    const notice = `[Your text was joined, and stands as ${cut ? "partial" : "one"}${call ? ` in your ${call.name} call` : ""}. Don't repeat it.]`;
    await append(turn.tx, turn.session, { kind: "input", source: "partial", text: notice }, "passive");
  }
  const continues = call ? await deliverBy(turn, role.tools, call.name, { ...call.args, text }) : false;
  await role.afterTurn(turn, {
    text: call ? "" : text,
    calls: call ? 1 : 0,
    continues,
    remindedAfter: remindedAfter(log),
  });
}

/** Ends a draft with no further reply, because a person has spoken or the model has failed. */
export async function concludeEarly(tx: Tx, role: Role, { session, log, unfinished }: Plan): Promise<void> {
  if (!unfinished || !(await claimStep(tx, session))) return;
  const { read, seq, draft } = unfinished;
  await markRead(tx, session.id, read);
  await conclude({ tx, session: session.id, since: session.readSeq, read, reply: seq }, role, draft, log);
}

async function tellOfFallback(tx: Tx, role: Role, id: string, failure: ModelFailure, { model }: ModelReply) {
  await noteTrouble(tx, troubleOf(failure));
  if (await claimTelling(tx, troubleOf(failure)))
    await role.tell(tx, id, `${failure.message}\nMeanwhile I'm using ${model}.`);
}

/** If the current turn answers a reminder, returns the reply that caused the reminder. */
function remindedOf(log: Logged[]) {
  const last = log.filter((event) => event.kind === "reply").findLast(({ draft }) => draft?.next === undefined);
  const isReminder = (event: Logged) => event.kind === "input" && event.source === "reminder";
  return last && log.some((event) => event.seq > last.seq && isReminder(event)) ? last : undefined;
}

function remindedAfter(log: Logged[]): string | undefined {
  const earlier = remindedOf(log);
  return earlier && (earlier.draft ? finalText(earlier.draft) : textOf(earlier));
}
