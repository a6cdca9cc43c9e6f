/**
 * Records every attempt at a model call, and keeps running totals so that a cap can be checked without summing the
 * calls.
 *
 * A call is **open** from its start until its amounts are added to the totals, usually at its end. An open call counts
 * with an estimate of its input, so a call that a crash cuts short is counted too. Starting a call therefore touches no
 * shared row.
 */
import { sql } from "kysely";
import { dayIn } from "../../common/zoned-time.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import { ownersZone } from "../store/time-zone.ts";
import { costOf, type Price, type Tokens } from "./prices.ts";

export type Call = Row<"calls">;
export type About = Pick<Call, "sessionId" | "role" | "purpose" | "model">;

const AMOUNTS = ["calls", "input", "cached", "output", "cost", "unpriced"] as const;
type Amounts = Record<(typeof AMOUNTS)[number], number>;

/** Most providers charge about a tenth for input that is read from their cache. */
const CACHED_TOKENS_PER_TOKEN = 10;

/** Each day has one row in `spend` that sums its other rows. That row has this value as its session, role and model. */
export const WHOLE_DAY = "";

/** The row for a call that is about to be made. `day` is in the owner's time zone. */
export function openCall(
  about: About,
  input: number,
  price: Price | undefined,
  at: number,
  day: string,
): Omit<Call, "id"> {
  const tokens = { input, cached: 0, output: 0 };
  const cost = price ? costOf(price, tokens, at) : null;
  return { ...about, ...tokens, at, outcome: "unfinished", estimated: 1, cost, openDay: day };
}

/** What an open call counts against a cap in tokens. */
export const OPEN_UNPRICED = sql<number>`case when cost is null then input else 0 end`;

/** What each session has spent on each day, open calls included. Select from this, and not from the table. */
export function spending(db: Db) {
  const open = db
    .selectFrom("calls")
    .select(["openDay as day", "sessionId", "role", "model", sql<number>`1`.as("calls"), "input", "cached", "output"])
    .select([sql<number>`coalesce(cost, 0)`.as("cost"), OPEN_UNPRICED.as("unpriced")])
    .where("openDay", "is not", null)
    .$narrowType<{ day: string }>();
  const totals = db.selectFrom("spend").select(["day", "sessionId", "role", "model", ...AMOUNTS]);
  return totals.where("sessionId", "!=", WHOLE_DAY).unionAll(open).as("spend");
}

/**
 * Records the end of a call, unless it has already ended. `outcome` is the provider's finish reason, or the kind of
 * failure. Returns whether any of the keys in `troubles` is open, which saves the caller a statement.
 */
export async function endCall(
  tx: Tx,
  begun: Call,
  end: { outcome: string; tokens: Tokens; estimated: boolean },
  price: Price | undefined,
  troubles: string[],
): Promise<boolean> {
  const { input, cached, output } = end.tokens;
  const change = {
    input,
    cached,
    output,
    outcome: end.outcome,
    estimated: end.estimated ? 1 : 0,
    cost: price ? costOf(price, end.tokens, begun.at) : null,
    openDay: null,
  } as const;
  const amounts = amountsOf({ ...begun, ...change });
  const ending = tx.db
    .updateTable("calls")
    .set(change)
    .where("id", "=", begun.id)
    .where("outcome", "=", "unfinished")
    // After a database failover, the id may belong to another call.
    .where("at", "=", begun.at)
    .returning(
      sql<
        string | null
      >`(select min(key) from troubles where key in (${sql.join(["", ...troubles])}) and state != 'over')`.as(
        "trouble",
      ),
    );
  const wasOpen = await ending.where("openDay", "is not", null).executeTakeFirst();
  const ended = wasOpen ?? (await ending.executeTakeFirst());
  if (wasOpen && begun.openDay) await addToSpend(tx, begun.openDay, begun, amounts);
  else if (ended)
    await addToSpend(tx, dayIn(begun.at, await ownersZone(tx.db)), begun, sumOf([amounts], [amountsOf(begun)]));
  return Boolean(ended?.trouble);
}

/**
 * Adds the estimates of open calls that began before `before` to the totals. If such a call ends later, it still
 * corrects them.
 */
export async function closeCalls(tx: Tx, before: number): Promise<void> {
  const open = await tx.db.selectFrom("calls").selectAll().where("openDay", "is not", null).execute();
  for (const call of open) {
    if (call.at >= before || !call.openDay) continue;
    await tx.db.updateTable("calls").set({ openDay: null }).where("id", "=", call.id).execute();
    await addToSpend(tx, call.openDay, call, amountsOf(call));
  }
}

/** What a call adds to the totals. `unpriced` is what counts against a cap in tokens. */
export function amountsOf({ input, cached, output, cost }: Call): Amounts {
  const hits = Math.min(cached, input);
  const weighted = input - hits + Math.ceil(hits / CACHED_TOKENS_PER_TOKEN) + output;
  return { calls: 1, input, cached, output, cost: cost ?? 0, unpriced: cost === null ? weighted : 0 };
}

export function sumOf(added: Amounts[], taken: Amounts[] = []): Amounts {
  const sum = { calls: 0, input: 0, cached: 0, output: 0, cost: 0, unpriced: 0 };
  for (const name of AMOUNTS) {
    for (const amounts of added) sum[name] += amounts[name];
    for (const amounts of taken) sum[name] -= amounts[name];
  }
  return sum;
}

const ADDED = Object.fromEntries(AMOUNTS.map((name) => [name, sql.raw<number>(`spend.${name} + excluded.${name}`)]));

/** `day` is in the owner's time zone. The row of the day's total is locked last, and stays locked until the commit. */
export async function addToSpend(tx: Tx, day: string, { sessionId, role, model }: Call, added: Amounts): Promise<void> {
  await tx.db
    .insertInto("spend")
    .values([
      { day, sessionId, role, model, ...added },
      { day, sessionId: WHOLE_DAY, role: WHOLE_DAY, model: WHOLE_DAY, ...added },
    ])
    .onConflict((conflict) => conflict.columns(["day", "sessionId", "role", "model"]).doUpdateSet(ADDED))
    .execute();
}
