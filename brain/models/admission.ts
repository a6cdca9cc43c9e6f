/** Enters a call in the ledger before it is made, if the caps allow it. */
import { type RawBuilder, sql } from "kysely";
import { dayIn } from "../../common/zoned-time.ts";
import { readSaved } from "../store/saved.ts";
import type { Db, Store } from "../store/store.ts";
import { SAVED_ZONE, zoneOfSaved } from "../store/time-zone.ts";
import {
  AHEAD_SHARE,
  BILLIONTHS,
  type Cap,
  type Caps,
  isForOutsiders,
  OUTSIDERS_SHARE,
  requireBudget,
} from "./budget.ts";
import { type About, type Call, OPEN_UNPRICED, openCall, WHOLE_DAY } from "./ledger.ts";
import type { Price } from "./prices.ts";

/** A safety margin, so that rounding never lets the quick check pass a call that the full check would refuse. */
const MARGIN = 1.000_001;

/**
 * Nearly every call is far below its caps, and is admitted by one statement with no lock. Any other call goes to
 * `requireBudget` in a transaction, which decides and words the refusal.
 */
export function createAdmission(store: Store, caps: Caps) {
  /** The owner's time zone as of the last transaction. The quick statement checks that it hasn't changed. */
  let known: { saved: string; zone: string } | undefined;

  /** Rejects with an OverBudget at a cap. If `task` is given, that task's cap applies as well as the day's. */
  return async (about: About, input: number, price: Price | undefined, task: string | undefined): Promise<Call> => {
    if (known) {
      const [at, { saved, zone }] = [store.now(), known];
      const call = openCall(about, input, price, at, dayIn(at, zone));
      const id = await store.writeAlone((db) => insertIfUnderCaps(db, call, saved, caps, task));
      if (id !== undefined) return { ...call, id };
    }
    return store.transact(async (tx) => {
      await requireBudget(tx, caps, about, task);
      const saved = (await readSaved(tx.db, "brain", "time_zone")) ?? "";
      known = { saved, zone: zoneOfSaved(saved) };
      const call = openCall(about, input, price, tx.now, dayIn(tx.now, known.zone));
      return tx.db.insertInto("calls").values(call).returningAll().executeTakeFirstOrThrow();
    }, "unsynced");
  };
}

async function insertIfUnderCaps(
  db: Db,
  call: Omit<Call, "id">,
  savedZone: string,
  caps: Caps,
  task: string | undefined,
) {
  const { at, sessionId, role, purpose, model, input, cost, openDay } = call;
  const day = shareOf(
    caps.day,
    openDay,
    sql`day = ${openDay} and session_id = ${WHOLE_DAY}`,
    sql`open_day = ${openDay}`,
  );
  const limit = (ahead: number) =>
    sql`coalesce((select ${sql.lit(ahead)} from tasks where id = ${task ?? ""} and is_ahead = 1), 1)`;
  const dayLimit = sql`case when ${isForOutsiders(call)} then ${sql.lit(OUTSIDERS_SHARE)} else ${limit(AHEAD_SHARE.ofDay)} end`;
  const own =
    task === undefined
      ? sql`0`
      : shareOf(caps.task, task, sql`session_id = ${task}`, sql`session_id = ${task} and open_day is not null`);
  const { rows } = await sql<{ id: number }>`
    insert into calls (at, session_id, role, purpose, model, outcome, input, cached, output, estimated, cost, open_day)
    select ${at}, ${sessionId}, ${role}, ${purpose}, ${model}, 'unfinished', ${input}, 0, 0, 1, ${cost}, ${openDay}
    where ${SAVED_ZONE} = ${savedZone} and ${day} < ${dayLimit} and ${own} < ${limit(AHEAD_SHARE.ofTask)}
    returning id`.execute(db);
  return rows[0]?.id;
}

/** The share of a cap that is used: the totals and the open calls, less what was spent before the cap's renewal. */
function shareOf(cap: Cap, scope: string | null, totals: RawBuilder<unknown>, open: RawBuilder<unknown>) {
  return sql`(
    select coalesce(sum(cost), 0) * cast(${MARGIN / cap.usd / BILLIONTHS} as double precision)
      + coalesce(sum(unpriced), 0) * cast(${MARGIN / cap.tokens} as double precision)
    from (
      select cost, unpriced from spend where ${totals}
      union all select cost, ${OPEN_UNPRICED} from calls where ${open}
      union all select -cost, -unpriced from renewals where scope = ${scope}
    ) as amounts)`;
}
