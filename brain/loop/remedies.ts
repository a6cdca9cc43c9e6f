/** How the window is changed after a refusal, so that the next request can succeed. */
import type { ModelFailure } from "../models/model.ts";
import { Overflow } from "../models/overflow.ts";
import { requestTokens } from "../models/tokens.ts";
import { changeSession } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import { appendCompaction, tellOfContext } from "./compaction.ts";
import type { Plan } from "./plan.ts";
import { turnsOf } from "./project.ts";
import type { Role } from "./role.ts";
import { roomOf } from "./room.ts";
import { Truncation } from "./truncation.ts";

/** After an overflow, assume that the model's context holds at most this fraction of the refused request. */
const SHRINK = 0.8;
/** A request that was refused for an unknown cause is retried only once, so it shrinks much more. */
const SHRINK_ONCE = 0.5;
/** A request with fewer tokens than this is unlikely to be refused for its size. */
const LARGE_REQUEST = 4000;

type Remedy = (tx: Tx) => Promise<void>;

/** Returns undefined if no change to the window can help. */
export function remedyFor(role: Role, plan: Plan, failure: ModelFailure): Remedy | undefined {
  const { session, log, room } = plan;
  const size = Math.min(requestTokens(plan.request), room.tokens);
  switch (failure.fault) {
    case "history":
      if (turnsOf(log).length === 0) return undefined;
      return (tx) => appendCompaction(tx, role, { id: session.id, log, room }, { by: "trim" });
    case "overflow": {
      const limit = (failure instanceof Overflow && failure.limit) || size;
      return shrinkTo(role, plan, Math.min(limit, size * SHRINK), failure);
    }
    case "request":
      if (size <= LARGE_REQUEST || hasTriedSmaller(plan)) return undefined;
      return shrinkTo(role, plan, Math.max(size * SHRINK_ONCE, LARGE_REQUEST * SHRINK), failure);
    default:
      return undefined;
  }
}

/** Whether this step is already the retry of a request that was refused for an unknown cause. */
export function hasTriedSmaller({ log }: Plan): boolean {
  const last = log.findLast(
    (event) => event.kind === "reply" || (event.kind === "failure" && (event.final || event.fault === "request")),
  );
  return last?.kind === "failure" && !last.final;
}

function shrinkTo(role: Role, { session, log }: Plan, tokens: number, failure: ModelFailure): Remedy | undefined {
  const contextCap = Math.floor(tokens);
  const room = roomOf(role, { contextCap });
  if (!room.isEnough) return undefined;
  return async (tx) => {
    await changeSession(tx, session.id, { contextCap });
    // No turns are left to drop, so the last compaction's own text must be shortened.
    if (turnsOf(log).length === 0 && session.windowAfter > 0) {
      await appendCompaction(tx, role, { id: session.id, log, room }, { by: "trim" });
    }
    if (failure instanceof Truncation) {
      const text = `${failure.message}\nMeanwhile I've set that reply aside, and I'm sending less.`;
      await tellOfContext(tx, role, session.id, failure.model ?? "", text);
    }
  };
}
