import { quoted } from "../../common/literal.ts";
import type { Caps } from "../models/budget.ts";
import type { Db } from "../store/store.ts";
import type { IncidentKind } from "../store/watchdog-tables.ts";

export const RIGHTS = ["notify", "wake", "nudge", "stop_job", "pause_task", "pause_runaway"] as const;
export type Right = (typeof RIGHTS)[number];
export type Repair = Exclude<Right, "notify">;

/** Something that is wrong now. It is one incident for as long as look after look finds its key. */
export interface Finding {
  key: string;
  kind: IncidentKind;
  text: string;
  session?: string;
  job?: string;
  /** The last instruction that its task had been given. After another, the finding no longer holds. */
  instruction?: number;
  /** From the mildest up. One is tried when the incident opens, and the next each time that it has got worse. */
  repairs?: Repair[];
  /** What a nudge says. Only code writes it, so nothing that a Worker has read can speak through it. */
  nudge?: string;
  /** It has got worse when `value` has grown by `margin`. Left out: after ten minutes. */
  measure?: { value: number; margin: number };
  /** It may be a passing moment, and counts only if an earlier look saw the same. */
  snapshot?: string;
  /** The brain tells the owner's thread of it too. */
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
