import { type Dialect, PostgresDialect, PostgresQueryCompiler } from "kysely";
import pg from "pg";
import { log } from "../../common/log.ts";
import { Problem } from "../../common/problem.ts";
import { spellingCompiler } from "./spelling.ts";

const BRAIN_LOCK = 7420;
const CONNECT_TIMEOUT_MS = 10_000;

class Postgres extends PostgresDialect {
  override createQueryCompiler = () => spellingCompiler(PostgresQueryCompiler);
}

/** One connection, which holds the lock that keeps a second brain out, and runs one transaction at a time. */
export function postgresDialect(url: string): Dialect {
  const types = new pg.TypeOverrides();
  // Times and sizes are bigint columns, and all far below 2^53.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  const pool = new pg.Pool({
    connectionString: url,
    types,
    max: 1,
    idleTimeoutMillis: 0,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    async onConnect(client) {
      client.on("error", (error) => log.warn("Lost the connection to PostgreSQL", { cause: error.message }));
      const { rows } = await client.query<{ held: boolean }>("select pg_try_advisory_lock($1) as held", [BRAIN_LOCK]);
      if (!rows[0]?.held) throw new Problem("Another brain is using this PostgreSQL database.", "Stop that one first.");
    },
  });
  // The client's own listener has logged it, and the pool connects again when next asked.
  pool.on("error", () => {});
  return new Postgres({ pool });
}
