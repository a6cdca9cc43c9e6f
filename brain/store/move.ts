/** Copies a whole brain from SQLite to PostgreSQL. */
import { sql } from "kysely";
import { Problem } from "../../common/problem.ts";
import type { Db, Store } from "./store.ts";
import type { Tables } from "./tables.ts";

const ROWS_AT_ONCE = 200;
/** Their rows may hold megabytes. */
const ONE_BY_ONE = ["files", "jobs", "attachments"];
/** A new database has a row in each. */
const SEEDED = ["counters", "sessions", "threads"] as const;
const NUMBERED = ["calls", "outbox"];
const PASSING = ["migrations", "replicas", "hints", "fetches", "partial_replies"];

/** In one transaction, so the target has all of it or nothing. Returns how many rows there were. */
export function copyBrain(from: Db, to: Store): Promise<number> {
  return to.transact(async ({ db }) => {
    if (await db.selectFrom("authority").select("id").executeTakeFirst())
      throw new Problem("That database holds a brain already.", "Name an empty one. Nothing was changed.");
    // The target would take a long wait for a large page as a sign of a suspended replica.
    await sql`set local idle_in_transaction_session_timeout = 0`.execute(db);
    for (const table of SEEDED) await db.deleteFrom(table).execute();
    // Tables were made, and their rows written, after those that they refer to.
    const { rows: tables } = await sql<{
      name: string;
    }>`select name from sqlite_schema where type = 'table' order by rowid`.execute(from);
    let count = 0;
    for (const { name } of tables.filter(({ name }) => !PASSING.includes(name))) {
      for (let after = Number.MIN_SAFE_INTEGER; ; ) {
        const page = sql<{
          row: number;
        }>`select rowid as "row", * from ${sql.table(name)} where rowid > ${after} order by rowid limit ${ONE_BY_ONE.includes(name) ? 1 : ROWS_AT_ONCE}`;
        const { rows } = await page.execute(from);
        const last = rows.at(-1);
        if (!last) break;
        await db
          .insertInto(name as keyof Tables)
          .values(rows.map(({ row: _, ...columns }) => columns))
          .execute();
        [after, count] = [last.row, count + rows.length];
      }
    }
    for (const table of NUMBERED)
      await sql`select setval(pg_get_serial_sequence(${table}, 'id'), max(id)) from ${sql.table(table)}`.execute(db);
    return count;
  });
}
