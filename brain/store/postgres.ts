import { CompiledQuery, type DatabaseConnection, type Dialect, PostgresDialect, PostgresQueryCompiler } from "kysely";
import pg from "pg";
import { log } from "../../common/log.ts";
import { codeOf, messageOf } from "../../common/problem.ts";
import { lockStatement } from "./locks.ts";
import { Outage } from "./outage.ts";
import { checkPostgres } from "./postgres-check.ts";
import { inTurn, poolTo } from "./postgres-connections.ts";
import { spellingCompiler } from "./spelling.ts";

/** docs/replicas.md gives the total, for people who size a pooler. Keep the two in step. */
const CONNECTIONS = { transactions: 4, reads: 3 };
const QUERY_TIMEOUT_MS = 30_000;
const SESSION = {
  // If a process is suspended in a transaction, the server ends the transaction and frees its locks.
  idle_in_transaction_session_timeout: 5000,
  // At a stricter level, a transaction wouldn't see what was committed while it waited for its lock.
  default_transaction_isolation: "read committed",
  // A prepared statement keeps its plan until its tables are next analyzed. A plan made while they were small must
  // still work once they have grown.
  enable_seqscan: "off",
  // With sequential scans off, a statement without a usable index looks so costly that JIT would compile it at every
  // run.
  jit: "off",
};
const GUEST_LOCK_TIMEOUT_MS = 8000;

const MAX_PREPARED = 500;
/** What a prepared statement fails with once a newer replica has changed its table. */
const STALE_PLAN = "0A000";

/**
 * Prepares each statement once. Ends a connection whose query has timed out, because its transaction would otherwise
 * stay open.
 */
function takeOverQueries(client: pg.Client): void {
  const [query, names] = [client.query.bind(client), new Map<string, string>()];
  Object.assign(client, {
    query(text: string, values: unknown[] = []) {
      if (values.length > 0 && names.size < MAX_PREPARED && !names.has(text)) names.set(text, `s${names.size}`);
      return query({ text, values, name: names.get(text) }).catch((error) => {
        const isStale = codeOf(error) === STALE_PLAN && error.routine === "RevalidateCachedQuery";
        if (isStale || messageOf(error) === "Query read timeout") client.connection.stream.destroy();
        // The same work will succeed on a new connection.
        throw isStale ? new Outage("A newer replica has just upgraded the database.", { cause: error }) : error;
      });
    },
  });
}

class Postgres extends PostgresDialect {
  override createQueryCompiler = () => spellingCompiler(PostgresQueryCompiler);

  /** Kysely's own transactions, such as a migration's, are exclusive. */
  override createDriver() {
    return Object.assign(super.createDriver(), {
      async beginTransaction(connection: DatabaseConnection) {
        await connection.executeQuery(CompiledQuery.raw(`begin; ${lockStatement()}`)).catch(async (error) => {
          // If the connection is lost, so is the transaction.
          await connection.executeQuery(CompiledQuery.raw("rollback")).catch(() => {});
          throw error;
        });
      },
    });
  }
}

/** Transactions and single statements use separate pools, so that no read waits for a lock. */
export async function postgresDialects(
  url: string,
  isGuest = false,
): Promise<Record<"transactions" | "reads", Dialect>> {
  // A guest leaves checking the server to the brain.
  if (!isGuest) await checkPostgres(url);
  const types = new pg.TypeOverrides();
  // Times and sizes are bigint columns, and all far below 2^53.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  const session = { ...SESSION, ...(isGuest && { lock_timeout: GUEST_LOCK_TIMEOUT_MS }) };
  function dialectOf(max: number, settings = {}) {
    const pool = poolTo(
      url,
      { ...session, ...settings },
      {
        types,
        max,
        query_timeout: QUERY_TIMEOUT_MS,
        idleTimeoutMillis: 0,
        onConnect(client) {
          if (client instanceof pg.Client) takeOverQueries(client);
          client.on("error", (error) => log.warn("Lost the connection to PostgreSQL", { cause: error.message }));
        },
      },
    );
    return new Postgres({ pool: inTurn(pool) });
  }
  return {
    transactions: dialectOf(isGuest ? 1 : CONNECTIONS.transactions),
    // Writes outside a transaction needn't survive a crash of the server.
    reads: dialectOf(isGuest ? 1 : CONNECTIONS.reads, { synchronous_commit: "off" }),
  };
}
