import { CompiledQuery, type DatabaseConnection, type Dialect, PostgresDialect, PostgresQueryCompiler } from "kysely";
import pg from "pg";
import { log } from "../../common/log.ts";
import { Problem } from "../../common/problem.ts";
import { spellingCompiler } from "./spelling.ts";

const BRAIN_LOCK = 7420;
const TRANSACTION_LOCK = 7421;
const CONNECT_TIMEOUT_MS = 10_000;
/** A guest neither waits long for the brain nor, if it is suspended, keeps the brain waiting. */
const GUEST_LIMITS = { lock_timeout: 2000, query_timeout: 30_000, idle_in_transaction_session_timeout: 5000 };

class Postgres extends PostgresDialect {
  override createQueryCompiler = () => spellingCompiler(PostgresQueryCompiler);

  /** Transactions run one at a time, whichever process they are in. */
  override createDriver() {
    return Object.assign(super.createDriver(), {
      async beginTransaction(connection: DatabaseConnection) {
        await connection.executeQuery(CompiledQuery.raw("begin"));
        await connection
          .executeQuery(CompiledQuery.raw(`select pg_advisory_xact_lock(${TRANSACTION_LOCK})`))
          .catch(async (error) => {
            await connection.executeQuery(CompiledQuery.raw("rollback"));
            throw error;
          });
      },
    });
  }
}

/** One connection, which holds the lock that keeps a second brain out. */
export function postgresDialect(url: string, isGuest = false): Dialect {
  const types = new pg.TypeOverrides();
  // Times and sizes are bigint columns, and all far below 2^53.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  const pool = new pg.Pool({
    connectionString: url,
    types,
    max: 1,
    ...(isGuest && GUEST_LIMITS),
    idleTimeoutMillis: 0,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    async onConnect(client) {
      client.on("error", (error) => log.warn("Lost the connection to PostgreSQL", { cause: error.message }));
      if (isGuest) return;
      const { rows } = await client.query<{ held: boolean }>("select pg_try_advisory_lock($1) as held", [BRAIN_LOCK]);
      if (!rows[0]?.held) throw new Problem("Another brain is using this PostgreSQL database.", "Stop that one first.");
    },
  });
  // The client's own listener has logged it, and the pool connects again when next asked.
  pool.on("error", () => {});
  return new Postgres({ pool });
}
