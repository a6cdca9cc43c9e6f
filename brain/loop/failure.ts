import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { ModelFailure } from "../models/model.ts";
import type { Logged } from "../sessions/events.ts";
import { append, DamagedLog, getSession, type Session } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import type { Role } from "./role.ts";

/** With the waits below, about an hour of outage. */
const MAX_FAILED_STEPS = 60;
/** Such as a dropped database connection. Each may have cost a model call. */
const MAX_OWN_FAILURES = 3;
const FIRST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 60_000;
const LONGEST_RETRY_AFTER_MS = 15 * 60_000;

const MAX_CUT_REPLIES = 3;
const MAX_FRUITLESS_TURNS = 12;

/** Schedules another try after a failure that may pass, and gives up after any other. */
export async function failStep(tx: Tx, role: Role, before: Session, error: unknown): Promise<void> {
  const { id, state, readSeq, failures } = await getSession(tx.db, before.id);
  if (state !== "active" || readSeq !== before.readSeq) return;
  const cause = messageOf(error);
  if (failures + 1 >= triesFor(error)) return giveUp(tx, role, id, cause);
  if (failures === 0) {
    log.warn("A step failed and will be tried again", { session: id, cause });
    await append(tx, id, { kind: "failure", text: cause }, "passive");
  }
  const backoff = Math.min(FIRST_WAIT_MS * 2 ** failures, LONGEST_WAIT_MS);
  const retryAt =
    tx.now +
    Math.max(backoff, Math.min((error instanceof ModelFailure && error.retryAfterMs) || 0, LONGEST_RETRY_AFTER_MS));
  await tx.db
    .updateTable("sessions")
    .set({ failures: failures + 1, retryAt })
    .where("id", "=", id)
    .execute();
  await role.onFailure(tx, id, { cause, final: false });
}

function triesFor(error: unknown): number {
  if (error instanceof ModelFailure) return error.transient ? MAX_FAILED_STEPS : 1;
  return error instanceof DamagedLog ? 1 : MAX_OWN_FAILURES;
}

export async function giveUp(tx: Tx, role: Role, id: string, cause: string): Promise<void> {
  log.error("A session can't go on", { session: id, cause });
  await append(tx, id, { kind: "failure", text: cause }, "passive");
  await role.onFailure(tx, id, { cause, final: true });
}

/** Says so if the log ends in too long a run of replies that only woke their own session again. */
export function fruitlessRun(events: readonly Logged[]): string | undefined {
  const fromOutside = (event: Logged) =>
    event.kind === "pending" || (event.kind === "input" && event.source !== "reminder" && event.source !== "retry");
  const replies = events.slice(events.findLastIndex(fromOutside) + 1).filter((event) => event.kind === "reply");
  if (replies.filter(({ finish }) => finish === "length").length >= MAX_CUT_REPLIES) {
    return `The model's reply was cut off by the length limit ${MAX_CUT_REPLIES} times. FARHAND_MODEL_MAX_OUTPUT raises it.`;
  }
  if (replies.length >= MAX_FRUITLESS_TURNS) return `The model took ${replies.length} turns in a row and got nowhere.`;
  return undefined;
}
