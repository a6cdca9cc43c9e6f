/** Looking back at past triggers, to tune the rules. */
import { DAY_MS } from "../../common/time.ts";
import type { Db } from "../store/store.ts";
import { judge, type Rules } from "./gate.ts";
import { withPairedOwners } from "./paired-accounts.ts";
import { factsOf, type Trigger } from "./triggers.ts";

export const SUSPICIONS = ["false", "missed"] as const;

const MAX_TRIED = 5000;

export interface Change {
  trigger: Trigger;
  would: string;
  because: string;
}

/**
 * Lists triggers, newest first, or only those that the rules may have got wrong.
 *
 * A "false" trigger woke the Router for nothing, or was a candidate whose task was cancelled. A "missed" trigger was
 * ignored although it addressed the agent, or although somebody then had to ask in its thread within a day.
 */
export function triggerRows(db: Db, suspect?: (typeof SUSPICIONS)[number]) {
  const all = db.selectFrom("triggers").selectAll().orderBy("receivedAt", "desc").orderBy("id", "desc");
  if (suspect === "false") {
    const cancelled = db
      .selectFrom("taskTriggers")
      .innerJoin("tasks", "id", "taskId")
      .select("triggerId")
      .where("state", "=", "cancelled");
    return all.where((row) =>
      row.or([
        row.and({ route: "router", outcome: "dropped" }),
        row("route", "=", "candidate").and("id", "in", cancelled),
      ]),
    );
  }
  if (!suspect) return all;
  return all
    .where((row) => row.or([row("route", "=", "ignored"), row.and({ route: "candidate", outcome: "dropped" })]))
    .where((row) =>
      row.or([
        row("isAddressed", "=", 1),
        row.exists(
          row
            .selectFrom("triggers as later")
            .select("later.id")
            .whereRef("later.threadId", "=", "triggers.threadId")
            .where("later.route", "=", "router")
            .whereRef("later.receivedAt", ">", "triggers.receivedAt")
            .where("later.receivedAt", "<", row("triggers.receivedAt", "+", DAY_MS)),
        ),
      ]),
    );
}

/** Tries other rules on past triggers. Each is judged with the subscriptions of its time, and with no rate limit. */
export async function tryRules(db: Db, rules: Map<string, Rules>): Promise<{ tried: number; changes: Change[] }> {
  const past =
    rules.size === 0
      ? []
      : await triggerRows(db)
          .where("source", "in", [...rules.keys()])
          .limit(MAX_TRIED)
          .execute();
  const inFull = new Map<string, Rules>();
  for (const [source, given] of rules) inFull.set(source, await withPairedOwners(db, source, given));
  const changes = past.flatMap((trigger) => {
    const own = inFull.get(trigger.source);
    const ruling = own && judge(own, factsOf(trigger));
    return ruling && ruling.route !== trigger.route ? { trigger, would: ruling.route, because: ruling.why } : [];
  });
  return { tried: past.length, changes };
}
