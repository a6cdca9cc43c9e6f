/** One-off timers that the Router sets. */
import { timeIn } from "../../common/zoned-time.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import { ownersZone } from "../store/time-zone.ts";
import { threadsBeside } from "../threads/routers.ts";
import { tellRouter } from "./inbox.ts";
import { recordTrigger, triggerText } from "./triggers.ts";

const MAX_TIMERS = { owner: { eachAudience: 40, all: 40 }, outsider: { eachAudience: 10, all: 50 } };
const LONGEST_MS = 366 * 24 * 60 * 60_000;

type Timer = Row<"timers">;

export const listTimers = (db: Db) => db.selectFrom("timers").selectAll().orderBy("dueAt").orderBy("id").execute();

export async function setTimer(tx: Tx, timer: Omit<Timer, "id">): Promise<string> {
  if (!(timer.dueAt > tx.now && timer.dueAt <= tx.now + LONGEST_MS))
    throw new Rejection(
      "invalid",
      `It is ${timeIn(tx.now, await ownersZone(tx.db))}. Give a time within a year from now.`,
    );
  const { here, all } = await tx.db
    .selectFrom("timers")
    .select(({ fn }) => [
      fn.countAll<number>().filterWhere("threadId", "in", threadsBeside(tx.db, timer.threadId)).as("here"),
      fn.countAll<number>().as("all"),
    ])
    .where("trust", "=", timer.trust)
    .executeTakeFirstOrThrow();
  const most = MAX_TIMERS[timer.trust];
  if (here >= most.eachAudience || all >= most.all)
    throw new Rejection("too_many", "Too many timers are set already. Cancel one first.");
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
