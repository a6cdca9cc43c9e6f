import { log } from "../../common/log.ts";
import type { ModelReply } from "../models/model.ts";
import type { Failure } from "../sessions/events.ts";
import { append, changeSession } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import type { Plan } from "./plan.ts";
import type { Role } from "./role.ts";

/**
 * Drift is a score for the turns that a session takes without outside input. With these values, a session may wake
 * itself 12 times in a row, or 60 times if it hands out work each time.
 */
const DRIFT = { limit: 60, ofTurn: 5, ofUsefulTurn: 1 };
const FROM_OUTSIDE = ["trigger", "brief", "steer", "report", "job"];
/** The faults after which the log itself may need repair. */
export const LOG_FAULTS: Failure["fault"][] = [
  "damage",
  "request",
  "overflow",
  "history",
  "broken",
  "runaway",
  "replies",
];

/** Records a final failure. The session is not retried until a person acts. */
export async function giveUp(tx: Tx, role: Role, id: string, failure: Omit<Failure, "kind" | "final">): Promise<void> {
  log.error("A session can't go on", { session: id, cause: failure.text });
  await append(tx, id, { kind: "failure", ...failure, final: true }, "passive");
  await changeSession(tx, id, { drift: 0 });
  const advice = LOG_FAULTS.includes(failure.fault)
    ? `\nIf that keeps happening, run \`farhand session doctor ${id}\`.`
    : "";
  await role.onFailure(tx, id, {
    cause: failure.text + advice,
    final: true,
    needsOwner: true,
    claimTelling: async () => true,
  });
}

/**
 * Stops a session that keeps waking itself. Call it after a turn that left the session due. The score is stored in the
 * session's row, so a compaction doesn't reset it.
 */
export async function limitDrift(
  tx: Tx,
  role: Role,
  { session, log }: Plan,
  reply: ModelReply,
  advanced: boolean,
): Promise<void> {
  const hasHeard = log.some(
    (event) => event.seq > session.readSeq && event.kind === "input" && FROM_OUTSIDE.includes(event.source),
  );
  const drift = (hasHeard ? 0 : session.drift) + (advanced ? DRIFT.ofUsefulTurn : DRIFT.ofTurn);
  if (drift < DRIFT.limit) return changeSession(tx, session.id, { drift });
  const text = "The model took too many turns in a row and got nowhere.";
  await giveUp(tx, role, session.id, { text, fault: "replies", model: reply.model });
}
