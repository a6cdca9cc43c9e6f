import { type Kysely, sql } from "kysely";

/** One row of `spend` for each whole day, and calls that join the totals only when they end. */
export async function dayTotals<Schema>(db: Kysely<Schema>): Promise<void> {
  const statements = [
    "alter table calls add column open_day text",
    "create index calls_open on calls (open_day) where open_day is not null",
    `insert into spend (day, session_id, role, model, calls, input, cached, output, cost, unpriced)
      select day, '', '', '', sum(calls), sum(input), sum(cached), sum(output), sum(cost), sum(unpriced)
      from spend group by day`,
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
