import { quoted } from "../../common/literal.ts";
import type { Caps } from "../models/budget.ts";
import type { Db } from "../store/store.ts";
import type { IncidentKind } from "../store/watchdog-tables.ts";

export const RIGHTS = ["notify", "wake", "nudge", "stop_job", "pause_task", "pause_runaway"] as const;
export type Right = (typeof RIGHTS)[number];
export type Repair = Exclude<Right, "notify">;

/** Something that is wrong now. It stays one incident for as long as each round of checks finds the same `key`. */
export interface Finding {
  key: string;
  kind: IncidentKind;
  text: string;
  session?: string;
  job?: string;
  /** The last instruction that the task had been given. A newer instruction makes the finding obsolete. */
  instruction?: number;
  /** The repairs to try, mildest first. One is tried when the incident opens, and the next each time it gets worse. */
  repairs?: Repair[];
  /** The text of a nudge. Only code writes it, so nothing that a Worker has read can get into it. */
  nudge?: string;
  /** The incident has got worse when `value` has grown by `margin`. By default, that is after ten minutes. */
  measure?: { value: number; margin: number };
  /** Set if the problem may be momentary. The finding then counts only if an earlier check had the same snapshot. */
  snapshot?: string;
  /** Whether the brain itself also reports this in the owner's thread. */
  isKnown?: boolean;
}

export interface Sight {
  db: Db;
  now: number;
  caps: Caps;
  callsAtOnce: number;
  offlineHours: number;
}

export type Check = (sight: Sight) => Promise<Finding[]>;

export const nameOf = ({ id, title }: { id: string; title: string | null }) =>
  title === null ? `The ${id} session` : `${quoted(title)} (${id})`;

export async function lastInstruction(db: Db, taskId: string): Promise<{ seq: number; at: number }> {
  const last = await db
    .selectFrom("instructions")
    .innerJoin("events", (join) => join.onRef("sessionId", "=", "taskId").onRef("events.seq", "=", "instructions.seq"))
    .select(["events.seq", "at"])
    .where("taskId", "=", taskId)
    .orderBy("events.seq", "desc")
    .limit(1)
    .executeTakeFirst();
  return last ?? { seq: 0, at: 0 };
}
