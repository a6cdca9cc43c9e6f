/** What a PostgreSQL server has done so far: every statement of every client, and the CPU time of all its processes. */
import { readdirSync, readFileSync } from "node:fs";
import pg from "pg";
import { startPostgres } from "../support/postgres.ts";
import { sum } from "./figures.ts";

const TICK_MS = 10;

/** The fields of /proc/PID/stat from the state on, or none if the process has ended. */
function statOf(pid) {
  try {
    return readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ").map(Number);
  } catch {
    return [];
  }
}

/** With the time of its children that have ended. */
export const cpuMs = (pid) => sum(statOf(pid).slice(11, 15)) * TICK_MS;

export async function startCountingPostgres() {
  const files = { "postgresql.auto.conf": "shared_preload_libraries = pg_stat_statements\n" };
  const postgres = await startPostgres({ syncs: true, files });
  const client = new pg.Client(await postgres.createDatabase());
  await client.connect();
  await client.query("create extension pg_stat_statements");
  const server = statOf((await client.query("select pg_backend_pid() as pid")).rows[0].pid)[1];
  const processes = () => [server, ...readdirSync("/proc").filter((pid) => statOf(pid)[1] === server)];
  return {
    createDatabase: postgres.createDatabase,
    async load() {
      const { rows } = await client.query("select sum(calls) as statements from pg_stat_statements");
      return { statements: Number(rows[0].statements), databaseMs: sum(processes().map(cpuMs)) };
    },
    stop: () => client.end().finally(postgres.stop),
  };
}
