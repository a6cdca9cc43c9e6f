/** Handles a failed step. The loop repairs the window, waits for the cause to pass, or stops and tells the owner. */
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { dayCapTrouble, OverBudget } from "../models/budget.ts";
import { troubleOf } from "../models/gate.ts";
import { ModelFailure } from "../models/model.ts";
import { claimTelling, noteTrouble } from "../models/troubles.ts";
import type { Failure } from "../sessions/events.ts";
import { DamagedLog } from "../sessions/log.ts";
import { append, changeSession, claimStep, type Session, TASK_CAP } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import { concludeEarly } from "./commit.ts";
import { giveUp } from "./giving-up.ts";
import type { Plan } from "./plan.ts";
import { hashOf } from "./project.ts";
import { hasTriedSmaller, remedyFor } from "./remedies.ts";
import { logSetup, type Role } from "./role.ts";

/**
 * With the waits below, this lasts through one day of outage, or five days of a refused key. Refused requests are free.
 */
const MAX_FAILED_STEPS = 1440;
/**
 * The limit on strikes: failures that were paid for, or that came while the same model was answering other sessions.
 */
const MAX_STRIKES = 4;
const FIRST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 60_000;
/** Setup failures are retried too, because an account can be topped up without restarting the brain. */
const SETUP_WAIT_MS = 5 * 60_000;

type FailureRecord = Omit<Failure, "kind" | "final">;

export async function failStep(
  tx: Tx,
  role: Role,
  session: Session,
  error: unknown,
  plan: Plan | undefined,
): Promise<void> {
  const { id } = session;
  const made = plan?.action === "call" && error instanceof ModelFailure ? plan : undefined;
  if (made?.unfinished) {
    await note(tx, id, made, recordOf(error, made));
    return concludeEarly(tx, role, made);
  }
  if (!(await claimStep(tx, session))) return;
  const record = recordOf(error, made);

  if (error instanceof OverBudget) {
    if (error.liftsAt === undefined) {
      await giveUp(tx, role, id, record);
      return changeSession(tx, id, { trouble: TASK_CAP });
    }
    const trouble = dayCapTrouble(error);
    if (session.trouble !== trouble) await note(tx, id, made, record);
    await noteTrouble(tx, trouble);
    return hold(tx, role, id, { trouble, retryAt: error.liftsAt, cause: record.text, needsOwner: true });
  }
  const failure = error instanceof ModelFailure ? error : undefined;
  const remedy = made && failure && remedyFor(role, made, failure);
  if (remedy) {
    await note(tx, id, made, record);
    return remedy(tx);
  }
  // The smaller window didn't help, so size was not the cause.
  if (made && record.fault === "request" && hasTriedSmaller(made)) await changeSession(tx, id, { contextCap: null });

  const mayPass = record.fault === "brain" || record.fault === "setup" || failure?.transient;
  const trouble = failure && mayPass ? troubleOf(failure) : `brain:${id}`;
  const hadCleared = mayPass && (await noteTrouble(tx, trouble)) && session.failures > 0;
  const isStrike = record.fault === "brain" || record.fault === "broken" || (record.fault === "outage" && hadCleared);
  const [failures, strikes] = [session.failures + 1, session.strikes + Number(isStrike)];
  if (!mayPass || strikes >= MAX_STRIKES || failures >= MAX_FAILED_STEPS) {
    if (made) await logSetup(tx, id, made.log, made.setup);
    return giveUp(tx, role, id, record);
  }

  if (failures === 1) await note(tx, id, made, record);
  await changeSession(tx, id, { failures, strikes });
  const needsOwner = record.fault === "setup";
  const backoff = needsOwner ? SETUP_WAIT_MS : Math.min(FIRST_WAIT_MS * 2 ** session.failures, LONGEST_WAIT_MS);
  const retryAt = tx.now + Math.max(backoff, failure?.retryAfterMs ?? 0);
  await hold(tx, role, id, { trouble, retryAt, cause: record.text, needsOwner });
}

function recordOf(error: unknown, made: Plan | undefined): FailureRecord {
  const text = messageOf(error);
  if (!(error instanceof ModelFailure)) {
    return { text, fault: error instanceof OverBudget ? "budget" : error instanceof DamagedLog ? "damage" : "brain" };
  }
  return {
    text,
    fault: error.fault,
    model: error.model,
    request: made && { ...made.view, requestHash: hashOf(made.request) },
  };
}

async function note(tx: Tx, id: string, made: Plan | undefined, record: FailureRecord): Promise<void> {
  log.warn("A step failed", { session: id, cause: record.text });
  if (made) await logSetup(tx, id, made.log, made.setup);
  await append(tx, id, { kind: "failure", ...record, final: false }, "passive");
}

async function hold(
  tx: Tx,
  role: Role,
  id: string,
  how: { trouble: string; retryAt: number; cause: string; needsOwner: boolean },
) {
  const { trouble, retryAt, cause, needsOwner } = how;
  await changeSession(tx, id, { trouble, retryAt });
  await role.onFailure(tx, id, { cause, needsOwner, final: false, claimTelling: () => claimTelling(tx, trouble) });
}
