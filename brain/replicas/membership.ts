/**
 * Tracks which replicas are alive. Each has a row and a dedicated connection, on which it sends heartbeats and receives
 * the others' hints. A replica that loses its connection or misses its heartbeats is evicted by the others, and must
 * join again.
 */

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { sleepUnless } from "../../common/time.ts";
import type { Term } from "../machines/link.ts";
import { markOffline } from "../machines/machines.ts";
import { ALL_HINTS, HINTS_CHANNEL, PROCESS_ID } from "../store/hints.ts";
import { newId } from "../store/ids.ts";
import { Connection, connectionTo, cutConnections } from "../store/postgres-connections.ts";
import type { Store } from "../store/store.ts";
import { noticeRollback } from "./rollback.ts";

const BEAT_MS = 500;
const SILENCE_MS = 5000;
/**
 * A heartbeat that takes longer than this is late. For the same time afterwards, its replica evicts nobody for silence.
 */
const LATE_MS = 2000;

/**
 * The heartbeat. It is one statement, so that a busy replica needs only one turn of its event loop. It returns the
 * members, the leader first.
 *
 * $3 says whether this replica's own heartbeats have been on time. If not, the database may be slow, so nobody is
 * evicted for silence. Connections are checked by name, because a pooler keeps the server process of a client that has
 * gone but resets its name.
 *
 * Evicting a replica ends its database connections, in case it was suspended while holding a lock. It may also have
 * died between a commit and its notification, so every replica is told to check its rows.
 */
const BEAT = `
  with own as (update replicas set seen_at = now() where id = $1 returning id),
  dead as (
    delete from replicas where id in (
      select id from replicas r
      where process <> $2 and exists (select from own) and (
        $3 and seen_at < now() - interval '${SILENCE_MS} ms'
        or not exists (select from pg_stat_get_activity(r.pid) a where a.application_name = 'farhand ' || r.process))
      for update skip locked)
    returning id, process
  )
  select id, process,
    (select count(pg_terminate_backend(pid)) from pg_stat_activity
      where exists (select from dead) and application_name in (select 'farhand ' || process from dead)) as cut,
    (select count(pg_notify('${HINTS_CHANNEL}', process || ' ${ALL_HINTS}')::text) from dead) as told
  from replicas where id not in (select id from dead) and exists (select from own)
  order by has_model desc, arrival`;

/** Rejects after SILENCE_MS with no answer. Time is counted in timer ticks, so a busy process waits longer. */
async function unlessSilent<T>(asking: Promise<T>): Promise<T> {
  let ticking: NodeJS.Timeout | undefined;
  const silence = new Promise<never>((_, reject) => {
    let ticks = 0;
    ticking = setInterval(() => {
      if (++ticks * BEAT_MS >= SILENCE_MS) reject(new Error("the database doesn't answer"));
    }, BEAT_MS);
  });
  return Promise.race([asking, silence]).finally(() => clearInterval(ticking));
}

export interface Membership {
  /** The current period of membership, from joining until leaving. Undefined while this replica is not a member. */
  term(): Term | undefined;
  /** The processes that are members, the leader first, as of the last beat. */
  members(): string[];
  stop(): Promise<void>;
}

/**
 * Resolves once this replica has joined. `lead` is called when it becomes the leader, and returns a function that stops
 * leading. The leader is the oldest replica that has a model, or the oldest of all if none has one.
 */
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
    const client = new Connection(connectionTo(url));
    client
      .on("error", (error) => ended.abort(error))
      .on("notification", ({ payload = "" }) => store.hints.hear(payload));
    let stopLeading: (() => Promise<unknown>) | undefined;
    try {
      await unlessSilent(client.connect());
      await unlessSilent(client.setUp({ synchronous_commit: "off" }));
      await unlessSilent(client.query(`listen ${HINTS_CHANNEL}`));
      await noticeRollback(store);
      await unlessSilent(client.query("delete from replicas where process = $1", [PROCESS_ID]));
      await unlessSilent(
        client.query(
          "insert into replicas (id, process, has_model, pid, seen_at) values ($1, $2, $3, pg_backend_pid(), now())",
          [id, PROCESS_ID, Number(hasModel)],
        ),
      );
      term = { id, ended: ended.signal };
      store.hints.setMember(true);
      store.hints.catchUp();
      let lateAt = Number.NEGATIVE_INFINITY;
      for (let swept = ""; !stopping.signal.aborted; ) {
        const askedAt = performance.now();
        const values = [id, PROCESS_ID, askedAt - lateAt > LATE_MS];
        const beat = await unlessSilent(
          client.query<{ id: string; process: string }>({ name: "beat", text: BEAT, values }),
        );
        if (performance.now() - askedAt > LATE_MS) lateAt = performance.now();
        const rows = beat.rows.map(({ id, process }) => ({ id, process }));
        if (rows.length === 0) throw new Error("the other replicas took it for dead");
        members = rows.map(({ process }) => process);
        if (rows[0]?.id === id) stopLeading ??= lead();
        else if (stopLeading) throw new Error("another replica has come before it");
        const seen = JSON.stringify(rows);
        // Not awaited, because the heartbeats must go on. A failure is retried at the next heartbeat.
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
      store.hints.setMember(false);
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

/**
 * Marks a machine offline if the replica that held its link has left. A link's id starts with that replica's membership
 * id.
 */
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
