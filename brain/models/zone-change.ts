/** A change of the owner's time zone, which changes where today began. */
import { DAY_MS } from "../../common/time.ts";
import { dayIn, isTimeZone } from "../../common/zoned-time.ts";
import { isOutage } from "../store/outage.ts";
import type { Store, Tx } from "../store/store.ts";
import { readZoneSources, saveZoneSources, type ZoneSources, zoneInForce } from "../store/time-zone.ts";
import { liftDayCap } from "./budget.ts";
import { addToSpend, amountsOf, type Call, closeCalls, sumOf } from "./ledger.ts";

/** Covers today and yesterday in any zone. Older days keep the totals that they have. */
const RECOUNTED_MS = 3 * DAY_MS;

export async function changeTimeZone(tx: Tx, change: ZoneSources): Promise<void> {
  const before = await readZoneSources(tx.db);
  const after = { ...before, ...change };
  await saveZoneSources(tx, after);
  const [from, to] = [zoneInForce(before).timeZone, zoneInForce(after).timeZone];
  if (from === to) return;
  await closeCalls(tx, Number.POSITIVE_INFINITY);
  const calls = await tx.db
    .selectFrom("calls")
    .selectAll()
    .where("at", ">", tx.now - RECOUNTED_MS)
    .execute();
  await moveSpend(tx, calls, from, to);
  await moveRenewal(tx, calls, to);
  await liftDayCap(tx);
}

/**
 * Whether a zone shows where the owner is. UTC doesn't: servers, containers and private browsers report it everywhere.
 */
const saysWhere = (zone: string) => !/^(Etc\/)?(UTC|UCT|GMT|Universal|Zulu|Unknown)$/i.test(zone) && isTimeZone(zone);

export async function noteMachineZone(tx: Tx, zone: string): Promise<void> {
  if (saysWhere(zone) && !(await readZoneSources(tx.db)).machine) await changeTimeZone(tx, { machine: zone });
}

/**
 * The first client to name a zone sets it. After that, only a client that sends a message changes it, so that two open
 * dashboards don't switch it back and forth.
 */
export async function noteClientZone(store: Store, zone: string, isMessage: boolean): Promise<void> {
  if (!saysWhere(zone)) return;
  const { client } = await readZoneSources(store.db);
  if (client === zone || (client && !isMessage)) return;
  await store
    .transact((tx) => changeTimeZone(tx, { client: zone }))
    // Ignore an outage, so that a brain that can't write still answers reads.
    .catch((error) => (isOutage(error) ? undefined : Promise.reject(error)));
}

async function moveSpend(tx: Tx, calls: Call[], from: string, to: string): Promise<void> {
  const moves = new Map<string, { first: Call; all: Call[] }>();
  for (const call of calls) {
    const [oldDay, newDay] = [dayIn(call.at, from), dayIn(call.at, to)];
    if (oldDay === newDay) continue;
    const key = JSON.stringify([oldDay, newDay, call.sessionId, call.role, call.model]);
    const move = moves.get(key) ?? { first: call, all: [] };
    move.all.push(call);
    moves.set(key, move);
  }
  for (const { first, all } of moves.values()) {
    const moved = all.map(amountsOf);
    await addToSpend(tx, dayIn(first.at, from), first, sumOf([], moved));
    await addToSpend(tx, dayIn(first.at, to), first, sumOf(moved));
  }
  await tx.db.deleteFrom("spend").where("calls", "<=", 0).execute();
}

/**
 * Moves the latest renewal of a day's cap to its day in the new zone. It still covers the calls that came before it.
 */
async function moveRenewal(tx: Tx, calls: Call[], zone: string): Promise<void> {
  const renewals = await tx.db.deleteFrom("renewals").where("scope", "like", "____-__-__").returning("at").execute();
  const at = Math.max(0, ...renewals.map((renewal) => renewal.at));
  if (at <= tx.now - RECOUNTED_MS) return;
  const day = dayIn(at, zone);
  const covered = calls.filter((call) => call.at <= at && dayIn(call.at, zone) === day);
  const { cost, unpriced } = sumOf(covered.map(amountsOf));
  await tx.db.insertInto("renewals").values({ scope: day, at, cost, unpriced }).execute();
}
