/** One-off timers that the Router sets. */
import { timeIn } from "../../common/zoned-time.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import { ownersZone } from "../store/time-zone.ts";
import { tellRouter } from "./inbox.ts";
import { recordTrigger, triggerText } from "./triggers.ts";

const MAX_TIMERS = { owner: 40, outsider: 10 };
const LONGEST_MS = 366 * 24 * 60 * 60_000;

type Timer = Row<"timers">;

export const listTimers = (db: Db) => db.selectFrom("timers").selectAll().orderBy("dueAt").orderBy("id").execute();

export async function setTimer(tx: Tx, timer: Omit<Timer, "id">): Promise<string> {
  if (!(timer.dueAt > tx.now && timer.dueAt <= tx.now + LONGEST_MS))
    throw new Rejection(
      "invalid",
      `It is ${timeIn(tx.now, await ownersZone(tx.db))}. Give a time within a year from now.`,
    );
  const alike = (await listTimers(tx.db)).filter(({ trust }) => trust === timer.trust);
  if (alike.length >= MAX_TIMERS[timer.trust])
    throw new Rejection("too_many", `${alike.length} timers are set already. Cancel one first.`);
  const id = newId("timer");
  await tx.db
    .insertInto("timers")
    .values({ ...timer, id })
    .execute();
  return id;
}

export async function cancelTimer(tx: Tx, id: string): Promise<void> {
  await tx.db.deleteFrom("timers").where("id", "=", id).execute();
}

export async function fireTimers(tx: Tx): Promise<void> {
  const due = await tx.db.selectFrom("timers").selectAll().where("dueAt", "<=", tx.now).orderBy("dueAt").execute();
  for (const timer of due) await tx.attempt("fire a timer", () => fire(tx, timer));
}

async function fire(tx: Tx, { id, threadId, trust, text }: Timer): Promise<void> {
  await cancelTimer(tx, id);
  const trigger = await recordTrigger(tx, {
    ...{ source: "timer", sourceId: id, threadId, trust, text },
    facts: { kind: "event", sender: "your timer" },
    ...{ route: "router", outcome: "waiting", why: "The Router set it." },
  });
  const item = { kind: "event", threadId, trust, triggerId: trigger.id, fallback: `Reminder: ${text}` } as const;
  await tellRouter(tx, { ...item, shown: triggerText(trigger) });
}
