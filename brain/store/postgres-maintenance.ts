/** The connection for work on a whole PostgreSQL database: a backup, a restore or a move. */
import { setTimeout as sleep } from "node:timers/promises";
import { Kysely, PostgresDialect, type PostgresPool } from "kysely";
import { Problem } from "../../common/problem.ts";
import { applyMigrations } from "./migrate.ts";
import { checkPostgres } from "./postgres-check.ts";
import { Connection, connectionTo } from "./postgres-connections.ts";
import { camelCaseRows } from "./spelling.ts";

const LOCK_TIMEOUT_MS = 30_000;
/** The server takes a moment to notice that a process has ended. */
const LOOKS_FOR_OTHERS = { count: 10, apartMs: 100 };

/** A transaction that `work` leaves open is rolled back. */
export async function withConnection<T>(url: string, work: (connection: Connection) => Promise<T>): Promise<T> {
  await checkPostgres(url);
  const connection = new Connection(connectionTo(url));
  try {
    // The error event can be ignored, because the running query fails too.
    await connection.on("error", () => {}).connect();
    // With row security off, a policy that would hide rows gives an error instead.
    await connection.setUp({ lock_timeout: LOCK_TIMEOUT_MS, row_security: "off" });
    // A host may set these limits, and a large database would exceed them. Older servers lack the last.
    await connection.query(`select set_config(name, '0', false) from pg_settings
      where name in ('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')`);
    return await work(connection);
  } finally {
    await connection.end();
  }
}

/** Zero for a database that no brain has used. */
export async function schemaVersion(connection: Connection): Promise<number> {
  const { rows } = await connection.query("select to_regclass('migrations') as migrations");
  return rows[0].migrations ? ((await connection.query("select from migrations")).rowCount ?? 0) : 0;
}

export async function requireNoOthers(connection: Connection): Promise<void> {
  for (let look = 1; ; look++) {
    await connection.query("select pg_stat_clear_snapshot()");
    const { rows } = await connection.query<{ pid: number }>(
      `select pid from pg_stat_activity where datname = current_database()
       and application_name like 'farhand process%' and application_name <> current_setting('application_name')`,
    );
    if (rows.length === 0) return;
    if (look === LOOKS_FOR_OTHERS.count)
      throw new Problem(
        "A replica, a Watchdog or a backup is already running on this database.",
        `Stop them all first. If one's computer is gone, end its connections with pg_terminate_backend. Their pids are ${rows.map(({ pid }) => pid).join(", ")}.`,
      );
    await sleep(LOOKS_FOR_OTHERS.apartMs);
  }
}

/**
 * Begins a transaction, or throws if another Farhand process uses the database. A process that starts meanwhile waits
 * for the transaction to end.
 */
export async function beginAlone(connection: Connection): Promise<void> {
  await requireNoOthers(connection);
  await connection.query("begin");
  // Every process reads this table first.
  if ((await schemaVersion(connection)) > 0) await connection.query("lock table migrations in access exclusive mode");
  await requireNoOthers(connection);
}

/** Brings the schema up to date, as part of the open transaction. */
export function migrateOn(connection: Connection): Promise<void> {
  const client = { query: connection.query.bind(connection), release() {} };
  const pool: PostgresPool = { connect: async () => client, end: async () => {} };
  return applyMigrations(new Kysely({ dialect: new PostgresDialect({ pool }), plugins: [camelCaseRows] }), "postgres");
}
