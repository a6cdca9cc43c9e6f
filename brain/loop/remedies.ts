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

/** After an overflow, the model is taken to hold at most this much of the request that it refused. */
const SHRINK = 0.8;
/** A refusal for an unknown cause gets one try, so that try is much smaller. */
const SHRINK_ONCE = 0.5;
/** A request of fewer tokens is hardly refused for its size. */
const LARGE_REQUEST = 4000;

type Remedy = (tx: Tx) => Promise<void>;

/** Nothing if no change to the window can help. */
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
    // With no turn left to drop, what the last compaction wrote is itself too long now.
    if (turnsOf(log).length === 0 && session.windowAfter > 0) {
      await appendCompaction(tx, role, { id: session.id, log, room }, { by: "trim" });
    }
    if (failure instanceof Truncation) {
      const text = `${failure.message}\nMeanwhile I've set that reply aside, and I'm sending less.`;
      await tellOfContext(tx, role, session.id, failure.model ?? "", text);
    }
  };
}
