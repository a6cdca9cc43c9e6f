/**
 * Which replicas are alive. Each holds a row and a connection of its own, on which it beats and hears the others' hints.
 * One whose connection has gone, or that has missed its beats, is put out by the others, and must join anew.
 */

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { sleepUnless } from "../../common/time.ts";
import type { Term } from "../machines/link.ts";
import { markOffline } from "../machines/machines.ts";
import { HINTS_CHANNEL, PROCESS_ID } from "../store/hints.ts";
import { newId } from "../store/ids.ts";
import { Connection, connectionTo, cutConnections } from "../store/postgres-connections.ts";
import type { Store } from "../store/store.ts";

const BEAT_MS = 500;
const SILENCE_MS = 5000;

/**
 * Evicting a replica ends its database connections, in case it was suspended while holding a lock. A pooler keeps the
 * server process of a client that has gone, but resets its name.
 */
const PUT_OUT = `
  with dead as (
    delete from replicas
    where seen_at < now() - interval '${SILENCE_MS} ms'
      or not exists (select from pg_stat_activity a where a.pid = replicas.pid and application_name = 'farhand ' || process)
    returning process
  )
  select pg_terminate_backend(pid) from pg_stat_activity
  where application_name in (select 'farhand ' || process from dead where process <> $1)`;

export interface Membership {
  /** Undefined while this replica is not a member. */
  term(): Term | undefined;
  /** The processes that are members, the leader first, as of the last beat. */
  members(): string[];
  stop(): Promise<void>;
}

/** Resolves once it has joined. `lead` is called for as long as this is the oldest, among those with a model if any has one. */
export async function joinReplicas(
  store: Store,
  { url, hasModel }: { url: string; hasModel: boolean },
  lead: () => () => Promise<unknown>,
): Promise<Membership> {
  const stopping = new AbortController();
  let term: Term | undefined;
  let members: string[] = [];

  async function serveTerm(joined: () => void): Promise<void> {
    const ended = new AbortController();
    setMaxListeners(0, ended.signal);
    const id = newId("replica");
    const limits = {
      connectionTimeoutMillis: SILENCE_MS,
      query_timeout: SILENCE_MS,
    };
    const client = new Connection({ ...connectionTo(url), ...limits });
    client
      .on("error", (error) => ended.abort(error))
      .on("notification", ({ payload = "" }) => store.hints.hear(payload));
    let stopLeading: (() => Promise<unknown>) | undefined;
    try {
      await client.connect();
      await client.setUp({ synchronous_commit: "off" });
      await client.query(`listen ${HINTS_CHANNEL}`);
      await client.query("delete from replicas where process = $1", [PROCESS_ID]);
      await client.query(
        "insert into replicas (id, process, has_model, pid, seen_at) values ($1, $2, $3, pg_backend_pid(), now())",
        [id, PROCESS_ID, Number(hasModel)],
      );
      term = { id, ended: ended.signal };
      store.hints.catchUp();
      for (let swept = ""; !stopping.signal.aborted; ) {
        const beat = await client.query("update replicas set seen_at = now() where id = $1", [id]);
        if (beat.rowCount === 0) throw new Error("the other replicas took it for dead");
        await client.query(PUT_OUT, [PROCESS_ID]);
        const { rows } = await client.query<{ id: string; process: string }>(
          "select id, process from replicas order by has_model desc, arrival",
        );
        members = rows.map(({ process }) => process);
        if (rows[0]?.id === id) stopLeading ??= lead();
        else if (stopLeading) throw new Error("another replica has come before it");
        const seen = JSON.stringify(rows);
        // Not waited for, as the beats must go on. After a failure it is tried again.
        if (stopLeading && swept !== seen) {
          swept = seen;
          markOrphansOffline(store).catch(() => {
            swept = "";
          });
        }
        joined();
        await sleepUnless(stopping.signal, BEAT_MS);
        ended.signal.throwIfAborted();
      }
    } finally {
      [term, members] = [undefined, []];
      ended.abort(new Error("this replica has left the others"));
      if (!stopping.signal.aborted) cutConnections();
      await stopLeading?.();
      // A connection that is frozen would never finish closing.
      client.end().catch(() => {});
    }
  }

  let running: Promise<void> | undefined;
  await new Promise<void>((resolve, reject) => {
    running = (async () => {
      for (let last = ""; !stopping.signal.aborted; ) {
        const joined = () => {
          if (last) log.info("This replica has joined the others again");
          last = "";
          resolve();
        };
        await serveTerm(joined).catch((error) => {
          reject(error);
          if (messageOf(error) !== last) log.warn("This replica is out of touch", { cause: messageOf(error) });
          last = messageOf(error);
          return sleep(BEAT_MS);
        });
      }
    })();
  });
  return {
    term: () => term,
    members: () => members,
    async stop() {
      stopping.abort();
      await running;
    },
  };
}

/** A link's id starts with the term of the replica that held it. */
function markOrphansOffline(store: Store): Promise<void> {
  return store.transact(async (tx) => {
    const orphans = await tx.db
      .selectFrom("machines")
      .select(["id as machineId", "linkId"])
      .where("linkId", "is not", null)
      .where(sql<boolean>`split_part(link_id, ' ', 1) not in (select id from replicas)`)
      .$narrowType<{ linkId: string }>()
      .execute();
    for (const link of orphans) await markOffline(tx, link);
  });
}
