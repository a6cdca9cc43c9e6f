/**
 * Diagnoses a session, tests the diagnosis, and repairs the session by appending events. Nothing here deletes an event.
 */
import type { CONDITIONS } from "../../common/api/states.ts";
import { messageOf } from "../../common/problem.ts";
import { ModelFailure, type ModelRequest } from "../models/model.ts";
import { type Failure, type Logged, wordsOf } from "../sessions/events.ts";
import { DamagedLog, readWindow, salvageWindow } from "../sessions/log.ts";
import { append, isWoken, markRead, type Session, setSessionState } from "../sessions/sessions.ts";
import type { Db, Tx } from "../store/store.ts";
import { appendCompaction } from "./compaction.ts";
import { LOG_FAULTS } from "./giving-up.ts";
import { clipped, headOf, project, turnsOf } from "./project.ts";
import { type Role, setupOf } from "./role.ts";
import { roomOf } from "./room.ts";

const QUOTED_LENGTH = 300;
const PROBE = "[This is a test of the connection. Answer with the one word OK.]";
const PROBE_CLIP = 32_000;

export interface Diagnosis {
  condition: (typeof CONDITIONS)[number];
  text: string;
  /** The event that shows the condition. */
  step?: number;
  model?: string;
  lastInput?: { seq: number; text: string };
  fault?: Failure["fault"];
  /** Whether the loop will try again by itself. */
  retrying: boolean;
}

const NO_SETUP = { kind: "setup", prompt: "", tools: [] as never[] } as const;

export async function diagnose(db: Db, session: Session): Promise<Diagnosis> {
  let log: Logged[];
  try {
    log = await readWindow(db, session);
    project(log, NO_SETUP, { read: session.lastSeq, facts: {} });
  } catch (error) {
    if (!(error instanceof DamagedLog)) throw error;
    return { condition: "damaged", text: `Its log can't yield a request. ${error.message}`, retrying: false };
  }
  const last = log.findLast(({ kind }) => kind === "reply" || kind === "failure" || kind === "compaction");
  // A failure in the middle of a draft ends only that draft.
  const endedDraft = last?.kind === "failure" && last.request?.ask !== undefined;
  if (last?.kind === "failure" && !endedDraft) return ofFailure(last, log, isWoken(session));

  const reply = turnsOf(log).at(-1);
  if (!reply || (reply.finish !== "length" && !reply.draft?.cut))
    return { condition: "well", text: "Nothing is wrong with it.", retrying: false };
  const outlook = isWoken(session) ? "It is going on." : "What there was has been delivered, marked as partial.";
  const text = `The model's output was cut by the length limit, but the session is fine. ${outlook} model.max_output or FARHAND_MODEL_MAX_OUTPUT raises the limit.`;
  return { condition: "cut", text, step: reply.seq, model: reply.model, retrying: isWoken(session) };
}

function ofFailure({ seq, text, fault, final, model }: Logged<Failure>, log: Logged[], isDue: boolean): Diagnosis {
  const input = log.findLast(
    (event) => event.seq < seq && (event.kind === "input" ? event.source !== "notice" : event.kind === "result"),
  );
  const lastInput = input && { seq: input.seq, text: clipped(wordsOf(input), QUOTED_LENGTH, undefined) };
  const about = { step: seq, model, lastInput, fault, retrying: isDue };
  if (!final || fault === "budget" || fault === "setup")
    return { condition: "waiting", text: `Its log is sound, and it is held up from outside. ${text}`, ...about };
  return {
    condition: "failing",
    text: `It fails at the same place each time${isDue ? "" : ", and has stopped retrying"}. ${text}`,
    ...about,
  };
}

export const isRepairable = ({ condition, fault }: Diagnosis) =>
  condition === "damaged" ||
  (condition === "failing" && fault !== undefined && [...LOG_FAULTS, "outage"].includes(fault));

/** Sends one harmless request on top of the session's history, and the same in a fresh session. No tool can run. */
export async function probe(db: Db, role: Role, session: Session, signal: AbortSignal) {
  const setup = setupOf(role);
  const attempt = async (request: () => Promise<ModelRequest>) => {
    try {
      const { finish, finishReason } = await role.model(await request(), signal, {
        session: session.id,
        purpose: "probe",
        model: session.model,
      });
      return finish === "filtered" ? `The provider stopped its reply (${finishReason}).` : undefined;
    } catch (error) {
      if (error instanceof ModelFailure || error instanceof DamagedLog) return messageOf(error);
      throw error;
    }
  };
  const view = { read: session.lastSeq, facts: {}, ask: PROBE, clip: PROBE_CLIP };
  const [own, fresh] = await Promise.all([
    attempt(async () => project(await readWindow(db, session), setup, view)),
    attempt(async () => project([], setup, view)),
  ]);
  const verdict = fresh
    ? "A fresh session fails too, so the cause is the model or its settings, and not this session."
    : own
      ? "A fresh session works and this one doesn't, so the cause is in its history."
      : "Both work: the model takes this session's history now.";
  return { verdict, sessionFailure: own, freshFailure: fresh };
}

/**
 * Starts a new window, built from the rows and from the readable part of the log. With `withhold`, everything after the
 * last good reply is left out, because it is the likeliest cause of a request that always fails.
 */
export async function repair(tx: Tx, role: Role, session: Session, withhold: boolean): Promise<void> {
  const { id, lastSeq } = session;
  const salvaged = await salvageWindow(tx.db, session);
  const log = withhold ? beforeTheFailures(salvaged) : salvaged;
  await appendCompaction(tx, role, { id, log, room: roomOf(role, session) }, { by: "repair", through: lastSeq });
  await markRead(tx, id, lastSeq);
  const loss = withhold
    ? "Your last results were left out, because the model's provider kept failing on them: don't fetch the same again whole"
    : "Part of it was damaged, so check the effects of your last steps";
  await append(
    tx,
    id,
    {
      kind: "input",
      source: "notice",
      text: `[Your log has been repaired. ${loss}. Carry on with whatever is unfinished.]`,
    },
    "waking",
  );
  await setSessionState(tx, id, "active");
}

/**
 * The log up to the last good reply. If no reply has worked since the last repair, the cause is in what that repair
 * kept, so the result is empty.
 */
function beforeTheFailures(log: Logged[]): Logged[] {
  const good = turnsOf(log).findLast(({ finish, botched }) => finish !== "filtered" && !botched);
  if (!good && headOf(log)?.by === "repair") return [];
  return log.filter(
    ({ kind, seq }) => kind === "compaction" || seq <= ((kind === "reply" ? good?.seq : good?.read) ?? 0),
  );
}
