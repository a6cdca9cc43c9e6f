/** Caps on what a task and a day may spend. Calls with a price count towards the dollars, and the rest towards the tokens. */

import { sql } from "kysely";
import { Problem } from "../../common/problem.ts";
import { dayIn, nextMidnight } from "../../common/zoned-time.ts";
import { isSharedRouter } from "../store/ids.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Trust } from "../store/tables.ts";
import { ownersZone } from "../store/time-zone.ts";
import { type About, spending } from "./ledger.ts";
import { clearTroublesOf } from "./troubles.ts";

/**
 * Limits for a task that works ahead. It gets `ofTask` of a task's cap, and stops once `ofDay` of the day's cap is
 * used.
 */
export const AHEAD_SHARE = { ofTask: 0.1, ofDay: 0.5 };
/** Outsiders' work stops once this share of the day's cap is used. The rest is kept for the owner's work. */
export const OUTSIDERS_SHARE = 0.8;
export const BILLIONTHS = 1e9;

export type Cap = { usd: number; tokens: number };
export type Caps = Record<"task" | "day", Cap>;

/** What is capped: one session, or one day in the owner's time zone. */
export type Scope = { column: "sessionId" | "day"; value: string };

export const today = (now: number, zone: string): Scope => ({ column: "day", value: dayIn(now, zone) });
export const ofSession = (id: string): Scope => ({ column: "sessionId", value: id });
/** The prefix of a session's `trouble` when only the outsiders' share of the day's cap holds it up. */
export const OUTSIDERS_CAP = "day_cap:outsiders:";
/** The key for a reached daily cap. It includes the time at which the cap lifts, so the owner is told once each day. */
export const dayCapTrouble = ({ liftsAt, holds }: OverBudget) =>
  `${holds === "outsiders" ? OUTSIDERS_CAP : "day_cap:"}${liftsAt}`;

export class OverBudget extends Problem {
  constructor(
    message: string,
    /** When the cap lifts by itself. A task's never does. */
    readonly liftsAt?: number,
    readonly holds: "everyone" | "outsiders" = "everyone",
  ) {
    super(message);
  }
}

/** The sum of a column. It is cast, because PostgreSQL sums integers as a decimal, which would arrive as text. */
export const total = (column: string) => sql<number>`cast(coalesce(sum(${sql.ref(column)}), 0) as bigint)`;

const spendIn = (db: Db, { column, value }: Scope) => db.selectFrom(spending(db)).where(column, "=", value);

/** What counts against the cap: everything since the owner last renewed it. `share` is 1 at the cap. */
export async function standingOf(db: Db, scope: Scope, cap: Cap) {
  const since = (column: string) =>
    sql<number>`${total(column)} - coalesce((select ${sql.ref(column)} from renewals where scope = ${scope.value}), 0)`;
  const { cost, tokens } = await spendIn(db, scope)
    .select([since("cost").as("cost"), since("unpriced").as("tokens")])
    .executeTakeFirstOrThrow();
  const usd = cost / BILLIONTHS;
  return { usd, tokens, share: usd / cap.usd + tokens / cap.tokens };
}

/** Starts the count against a cap afresh. */
export async function renewCap(tx: Tx, scope: Scope): Promise<void> {
  const spent = await spendIn(tx.db, scope)
    .select([total("cost").as("cost"), total("unpriced").as("unpriced")])
    .executeTakeFirstOrThrow();
  await tx.db
    .insertInto("renewals")
    .values({ scope: scope.value, at: tx.now, ...spent })
    .onConflict((conflict) => conflict.column("scope").doUpdateSet({ at: tx.now, ...spent }))
    .execute();
  if (scope.column === "day") await liftDayCap(tx);
}

/** Makes the sessions that are held up by the day's cap check it again at once. */
export const liftDayCap = (tx: Tx) => clearTroublesOf(tx, "day_cap");

/**
 * An SQL condition for whether a call is outsiders' work. Nothing in the owner's private threads counts. Nor does a
 * shared Router's step while its inbox has an item from the owner, which would otherwise wait behind the outsiders'
 * items.
 */
export function isForOutsiders({ sessionId, role, purpose }: About) {
  const hasItem = (trust: Trust) =>
    sql`exists (select 1 from inbox where router = ${sessionId} and trust = ${sql.lit(trust)})`;
  if (purpose === "probe" || purpose === "trial") return sql<boolean>`false`;
  if (isSharedRouter(sessionId)) return sql<boolean>`(${hasItem("outsider")} and not ${hasItem("owner")})`;
  if (role !== "worker") return sql<boolean>`false`;
  return sql<boolean>`exists (
    select 1 from tasks join threads on threads.id = thread_id join sessions as routers on routers.id = router
    where tasks.id = ${sessionId} and tasks.trust = 'outsider' and is_ahead = 0 and audience is not null)`;
}

/** Throws an OverBudget if the day's cap is used up, or the task's cap if a task is named. */
export async function requireBudget(tx: Tx, caps: Caps, about: About, task: string | undefined): Promise<void> {
  const zone = await ownersZone(tx.db);
  const day = await standingOf(tx.db, today(tx.now, zone), caps.day);
  if (day.share >= 1) {
    const advice = `No model is called until midnight (${zone}), unless you run \`farhand usage renew\` to allow as much again.`;
    throw new OverBudget(`Today's cap is reached: ${inWords(day, caps.day)}.\n${advice}`, nextMidnight(tx.now, zone));
  }
  if (day.share >= OUTSIDERS_SHARE) {
    const { holds } = await tx.db.selectNoFrom(isForOutsiders(about).as("holds")).executeTakeFirstOrThrow();
    const text =
      `The rest of today's cap is kept for your own work. Used so far: ${inWords(day, caps.day)}.\n` +
      `Outsiders' work waits until midnight (${zone}), unless you run \`farhand usage renew\` to allow as much again.`;
    if (holds) throw new OverBudget(text, nextMidnight(tx.now, zone), "outsiders");
  }
  if (task === undefined) return;
  const { isAhead } =
    (await tx.db.selectFrom("tasks").select("isAhead").where("id", "=", task).executeTakeFirst()) ?? {};
  if (isAhead && day.share >= AHEAD_SHARE.ofDay)
    throw new OverBudget("The rest of today's cap is kept for work that was asked for.");
  const share = isAhead ? AHEAD_SHARE.ofTask : 1;
  const cap = { usd: caps.task.usd * share, tokens: caps.task.tokens * share };
  const own = await standingOf(tx.db, ofSession(task), cap);
  if (own.share >= 1)
    throw new OverBudget(`It has reached its cap: ${inWords(own, cap)}. Resuming it allows as much again.`);
}

function inWords(used: Cap, cap: Cap): string {
  const money = (usd: number) => `$${usd.toFixed(cap.usd < 0.1 ? 4 : 2)}`;
  const count = (tokens: number) => tokens.toLocaleString("en-US");
  const parts = [
    used.usd > 0 && `${money(used.usd)} of ${money(cap.usd)}`,
    used.tokens > 0 && `${count(used.tokens)} of ${count(cap.tokens)} tokens whose price is unknown`,
  ];
  return parts.filter(Boolean).join(", and ");
}
