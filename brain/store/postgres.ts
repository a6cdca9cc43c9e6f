import { CompiledQuery, type DatabaseConnection, type Dialect, PostgresDialect, PostgresQueryCompiler } from "kysely";
import pg from "pg";
import { log } from "../../common/log.ts";
import { PROCESS_ID } from "./hints.ts";
import { spellingCompiler } from "./spelling.ts";

const TRANSACTION_LOCK = 7421;
const CONNECT_TIMEOUT_MS = 10_000;
/** A process that is suspended in a transaction loses it, and with it the lock. */
const LIMITS = { query_timeout: 30_000, idle_in_transaction_session_timeout: 5000 };
const GUEST_LOCK_TIMEOUT_MS = 8000;

class Postgres extends PostgresDialect {
  override createQueryCompiler = () => spellingCompiler(PostgresQueryCompiler);

  /** Transactions run one at a time, whichever process they are in. */
  override createDriver() {
    return Object.assign(super.createDriver(), {
      async beginTransaction(connection: DatabaseConnection) {
        await connection
          .executeQuery(CompiledQuery.raw(`begin; select pg_advisory_xact_lock(${TRANSACTION_LOCK})`))
          .catch(async (error) => {
            // If the connection is lost, so is the transaction.
            await connection.executeQuery(CompiledQuery.raw("rollback")).catch(() => {});
            throw error;
          });
      },
    });
  }
}

/** One connection, as a second could only wait for the first. */
export function postgresDialect(url: string, isGuest = false): Dialect {
  const types = new pg.TypeOverrides();
  // Times and sizes are bigint columns, and all far below 2^53.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  const pool = new pg.Pool({
    connectionString: url,
    types,
    max: 1,
    ...LIMITS,
    ...(isGuest && { lock_timeout: GUEST_LOCK_TIMEOUT_MS }),
    application_name: `farhand ${PROCESS_ID}`,
    idleTimeoutMillis: 0,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    onConnect(client) {
      client.on("error", (error) => log.warn("Lost the connection to PostgreSQL", { cause: error.message }));
    },
  });
  // The client's own listener has logged it, and the pool connects again when next asked.
  pool.on("error", () => {});
  return new Postgres({ pool });
}
