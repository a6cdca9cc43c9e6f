import { log } from "../../common/log.ts";
import type { Failure, Logged } from "../sessions/events.ts";
import { append } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import type { Role } from "./role.ts";

const MAX_FRUITLESS_TURNS = 12;
/** The faults for which the log itself may need mending. */
export const LOG_FAULTS: Failure["fault"][] = [
  "damage",
  "request",
  "overflow",
  "history",
  "broken",
  "runaway",
  "replies",
];

/** The session stays as it is until a person acts. */
export async function giveUp(tx: Tx, role: Role, id: string, failure: Omit<Failure, "kind" | "final">): Promise<void> {
  log.error("A session can't go on", { session: id, cause: failure.text });
  await append(tx, id, { kind: "failure", ...failure, final: true }, "passive");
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

/** Says so if the log ends in too long a run of replies that only woke their own session again. */
export function fruitlessRun(events: readonly Logged[]): string | undefined {
  const fromOutside = (event: Logged) =>
    event.kind === "pending" || (event.kind === "input" && !["reminder", "retry", "partial"].includes(event.source));
  const since = events.slice(events.findLastIndex(fromOutside) + 1);
  const turns = since.filter((event) => event.kind === "reply" && event.ask === undefined).length;
  return turns >= MAX_FRUITLESS_TURNS ? `The model took ${turns} turns in a row and got nowhere.` : undefined;
}
