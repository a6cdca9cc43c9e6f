/** How every connection to PostgreSQL is opened. */
import { Socket } from "node:net";
import type { PostgresPool } from "kysely";
import pg from "pg";
import { PROCESS_ID } from "./hints.ts";
import { type ServerConfig, serverAt } from "./postgres-url.ts";

const CONNECT_TIMEOUT_MS = 10_000;
const UNBOUND = "the URL has channel_binding=require, and the server doesn't sign in with channel binding";

/** PostgreSQL's own settings, for one connection. */
type Session = Record<string, string | number>;

const sockets = new Set<Socket>();

export function connectionTo(url: string): ServerConfig {
  return {
    ...serverAt(url),
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
    stream() {
      const socket = new Socket();
      sockets.add(socket.once("close", () => sockets.delete(socket)));
      return socket;
    },
  };
}

/**
 * Destroys all connections. If a server vanishes without closing them, they would otherwise hang for a quarter of an
 * hour.
 */
export function cutConnections(): void {
  for (const socket of sockets) socket.destroy();
}

export class Connection extends pg.Client {
  /** pg uses channel binding where it is offered, but can't insist on it. */
  #lacksBinding = false;

  constructor(config?: Partial<ServerConfig>) {
    super(config);
    if (!config?.requiresChannelBinding) return;
    this.#lacksBinding = true;
    // These run before pg's own listeners, so no password is sent.
    const refuse = () => this.connection.stream.destroy(new Error(UNBOUND));
    this.connection
      .on("authenticationCleartextPassword", refuse)
      .on("authenticationMD5Password", refuse)
      .on("authenticationSASL", ({ mechanisms }) => mechanisms.includes("SCRAM-SHA-256-PLUS") || refuse())
      .on("authenticationSASLFinal", () => {
        this.#lacksBinding = false;
      });
  }

  /** Call it once connected. The settings go as a statement, because PgBouncer refuses them as startup parameters. */
  async setUp(session: Session): Promise<void> {
    if (this.#lacksBinding) throw new Error(UNBOUND);
    // Replicas find each other's connections by this name.
    const all = Object.entries({ application_name: `farhand ${PROCESS_ID}`, ...session });
    await this.query(all.map(([name, value]) => `set ${name} = ${pg.escapeLiteral(String(value))}`).join("; "));
  }
}

/**
 * Creates a pool, which reconnects on demand after losing a connection. Only connecting has a timeout. A caller waits
 * for a free connection indefinitely, because a busy pool is not an outage.
 */
export function poolTo(url: string, session: Session, config: pg.PoolConfig): pg.Pool {
  const server = connectionTo(url);
  const pool = new pg.Pool({
    ...server,
    ...config,
    // pg's pool would also apply this limit to the wait for a free connection.
    connectionTimeoutMillis: 0,
    Client: class extends Connection {
      constructor(given?: Partial<ServerConfig>) {
        super({ ...config, ...server, ...given, connectionTimeoutMillis: CONNECT_TIMEOUT_MS });
      }
    },
    async onConnect(client) {
      client.on("error", () => {});
      if (client instanceof Connection) await client.setUp(session);
      await config.onConnect?.(client);
    },
  });
  return pool.on("error", () => {});
}

/**
 * Lends a pool's connections in request order. If connecting fails, all waiting callers fail together. Otherwise each
 * would wait for the timeout in turn. The queue is bounded by its callers: requests, links, sessions and pumps.
 */
export function inTurn(pool: pg.Pool): PostgresPool {
  const waiting = new Set<{ resolve(client: pg.PoolClient): void; reject(error: unknown): void }>();
  let lent = 0;

  function lend(): void {
    for (const caller of waiting) {
      if (lent >= pool.options.max) return;
      waiting.delete(caller);
      lent++;
      pool.connect().then(caller.resolve, (error) => {
        lent--;
        for (const { reject } of [caller, ...waiting]) reject(error);
        waiting.clear();
      });
    }
  }

  return {
    async connect() {
      const client = await new Promise<pg.PoolClient>((resolve, reject) => {
        waiting.add({ resolve, reject });
        lend();
      });
      const { release } = client;
      client.release = (discard) => {
        release(discard);
        lent--;
        lend();
      };
      return client;
    },
    end: () => pool.end(),
  };
}
