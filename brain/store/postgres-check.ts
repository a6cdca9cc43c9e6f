/** Finds out, before anything is written, whether a brain can run on this database. */
import { checkServerIdentity, TLSSocket } from "node:tls";
import { log } from "../../common/log.ts";
import { codeOf, messageOf, Problem } from "../../common/problem.ts";
import { Connection, connectionTo } from "./postgres-connections.ts";
import { serverAt } from "./postgres-url.ts";

const TIMEOUT_MS = 10_000;
const ROUNDS = 3;

const REMEDIES: [RegExp, string][] = [
  [/no encryption|SSL off|(SSL|TLS).* required|insecure/i, "Add sslmode=require to its URL, or sslmode=verify-full."],
  [/does not support SSL/, "Turn on TLS at the server, or put sslmode=disable in its URL."],
  [/ALTNAME/, "Use the name that the server's certificate is for, or sslmode=verify-ca with sslrootcert."],
  [/CERT|SIGNATURE/, "Put the file of the host's CA in its URL, as sslrootcert=PATH."],
  [/channel_binding/, "Use TLS and a SCRAM password with no pooler between, or take that out of the URL."],
  [/startup parameter/, "A pooler refuses that part of the URL. Take it out, and use ALTER ROLE ... SET instead."],
];

export async function checkPostgres(url: string): Promise<void> {
  const connections: Connection[] = [];
  async function open() {
    const connection = new Connection({ ...connectionTo(url), query_timeout: TIMEOUT_MS });
    connections.push(connection);
    // The error event can be ignored, because the running query fails too.
    await connection.on("error", () => {}).connect();
    return connection;
  }
  try {
    const first = await open();
    await requireOwnSessions([first, await open()]);
    await first.setUp({});
    await requireRoomForQueue(first);
    warnOfSkippedCheck(first, url);
  } catch (error) {
    const remedy = REMEDIES.find(([sign]) => sign.test(`${codeOf(error)} ${messageOf(error)}`))?.[1];
    throw remedy ? new Problem(`Can't open the PostgreSQL database: ${messageOf(error)}.`, remedy) : error;
  } finally {
    for (const connection of connections) connection.end().catch(() => {});
  }
}

/**
 * Warns only if `verify-full` would pass, so that the advice always works. Channel binding needs no warning, because it
 * authenticates the server by itself.
 */
function warnOfSkippedCheck({ connection: { stream }, host }: Connection, url: string): void {
  const { skipsNameCheck, requiresChannelBinding } = serverAt(url);
  if (!skipsNameCheck || requiresChannelBinding || !(stream instanceof TLSSocket)) return;
  if (stream.authorized && !checkServerIdentity(host, stream.getPeerCertificate()))
    log.warn(
      "PostgreSQL's certificate is valid, but the URL's sslmode doesn't insist on that, so another server could pose as it. Set sslmode=verify-full.",
    );
}

/** A pooler in transaction mode gives two clients the same server process, or one client several. */
async function requireOwnSessions(connections: Connection[]): Promise<void> {
  const pids: number[] = [];
  for (let round = 0; round < ROUNDS; round++)
    for (const connection of connections)
      pids.push((await connection.query("select pg_backend_pid() as pid")).rows[0].pid);
  if (pids[0] === pids[1] || pids.some((pid, index) => pid !== pids[index % 2]))
    throw new Problem(
      "The database's URL leads to a pooler in transaction mode, where a brain would miss notifications and lose its locks.",
      "Use the host's direct or session URL, or set pool_mode = session in PgBouncer. Nothing was changed.",
    );
}

async function requireRoomForQueue(connection: Connection): Promise<void> {
  const { rows } = await connection.query(
    `select format('GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user) as grant
     where to_regnamespace('dbos') is null and not has_database_privilege(current_database(), 'create')`,
  );
  if (rows[0])
    throw new Problem(
      "The database's user may not create a schema, and the queue of steps needs one.",
      `Have the database's owner run: ${rows[0].grant};`,
    );
}
