/**
 * Spreads steps over the replicas, through DBOS queues. The rows still say what is due, and a step's commit is still a
 * compare-and-set, so a workflow that is lost or run twice costs at most a model call.
 *
 * One workflow runs a session's steps for as long as it is due. So only the first step after an idle period passes
 * through a queue.
 */
import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { DBOS } from "@dbos-inc/dbos-sdk";
import { wfQueueRunner } from "@dbos-inc/dbos-sdk/internal/wfqueue";
import { sql } from "kysely";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { type DueSession, startDuePump } from "../loop/due-pump.ts";
import type { RoleOf } from "../loop/role.ts";
import { runSteps } from "../loop/scheduler.ts";
import { PROCESS_ID } from "../store/hints.ts";
import { poolTo } from "../store/postgres-connections.ts";
import { type Pump, startPump } from "../store/pump.ts";
import type { Store } from "../store/store.ts";
import type { RoleName } from "../store/tables.ts";
import type { Membership } from "./membership.ts";

const POLL_MS = 50;
const LONGEST_POLL_MS = 200;
/**
 * How long a Worker's run waits for its next wake. A file job or a short command ends within this time, so the next
 * step skips the queue.
 */
const LINGER_MS = 1000;
/** The pool's last connection is left for DBOS's own work. */
const QUEUED_AT_ONCE = 3;
const LAUNCH_LOCK = 7422;
const PRUNED_AT_ONCE = 1000;
const BARE = { loadInput: false, loadOutput: false };

/**
 * Whether the session has an unfinished workflow: DBOS clears the deduplication id when a workflow ends. DBOS's own
 * list functions would take four statements and read whole rows.
 */
const IS_QUEUED = sql<boolean>`exists (
  select from dbos.workflow_status where queue_name = sessions.role and deduplication_id = sessions.id)`;
const UNENDED = sql<{ id: string; executor: string; queue: string; status: string }>`
  select workflow_uuid as id, executor_id as executor, queue_name as queue, status
  from dbos.workflow_status where status in ('PENDING', 'ENQUEUED')`;

// Replicas that poll a queue at the same moment each double their interval, by default up to two minutes, and then
// shorten it only slowly. DBOS has no setting for this.
Object.assign(wfQueueRunner.constructor, { defaultMaxPollingIntervalMs: LONGEST_POLL_MS });

interface Options {
  url: string;
  callsAtOnce: number;
  roleOf: RoleOf;
  membership: Membership;
}

export async function startStepQueue(
  store: Store,
  { url, callsAtOnce, roleOf, membership }: Options,
): Promise<Pick<Pump, "stop">> {
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const running = new Map<string, Promise<void>>();

  const sessions = new Set<string>();
  const places = Math.max(1, callsAtOnce - 1);
  /**
   * Whether the Worker queue had room at the last check, made every second. A lingering Worker holds a slot, so none
   * lingers while another is waiting for one.
   */
  let hasRoom = true;

  async function run(id: string, session: string, role: RoleName): Promise<void> {
    const term = membership.term();
    const lingerMs = () => (role === "worker" && hasRoom ? LINGER_MS : 0);
    const finished = term
      ? runSteps(store, roleOf, { id: session, role }, { stopping: stopping.signal, ended: term.ended, lingerMs })
      : sleep(POLL_MS * 10);
    running.set(id, finished);
    sessions.add(session);
    await finished;
    running.delete(id);
    sessions.delete(session);
    // The session may be due again, and can be queued once this workflow is seen to have ended.
    setTimeout(() => store.hints.send([`wake:${session}`]), POLL_MS / 2);
  }
  // A step's hints start pumps, whose calls DBOS would otherwise take for part of the workflow.
  const outsideWorkflow = AsyncLocalStorage.snapshot();
  const step = DBOS.registerWorkflow(
    (session: string, role: RoleName) => outsideWorkflow(run, DBOS.workflowID ?? "", session, role),
    { name: "step" },
  );

  const quiet = () => {};
  const logger = {
    info: quiet,
    debug: quiet,
    warn: quiet,
    error: (error: unknown) => log.warn("DBOS", { cause: messageOf(error).slice(0, 300) }),
  };
  const pool = poolTo(url, { synchronous_commit: "off" }, { max: QUEUED_AT_ONCE + 1 });
  // The application version is fixed, so that during an upgrade any replica can run any step.
  DBOS.setConfig({
    name: "farhand",
    // DBOS connects through the pool alone, but wants a URL that it can parse.
    systemDatabaseUrl: "postgres://farhand@pool/farhand",
    systemDatabasePool: pool,
    executorID: PROCESS_ID,
    applicationVersion: "1",
    useListenNotify: false,
    logger,
  });
  const launching = await pool.connect();
  try {
    // The lock lets only one replica at a time create DBOS's tables. Poll for it, because waiting inside a query would
    // block DBOS's concurrent index builds.
    while (!(await launching.query("select pg_try_advisory_lock($1) as held", [LAUNCH_LOCK])).rows[0].held)
      await sleep(POLL_MS);
    await DBOS.launch();
    const settings = { minPollingIntervalMs: POLL_MS, onConflict: "always_update" } as const;
    await DBOS.registerQueue("router", settings);
    await DBOS.registerQueue("worker", { ...settings, globalConcurrency: places });
  } finally {
    launching.release(true);
  }

  const isLeader = () => membership.members()[0] === PROCESS_ID;
  const enqueue = ({ id, role }: DueSession) =>
    DBOS.startWorkflow(step, {
      workflowID: `${id} ${randomUUID()}`,
      queueName: role,
      enqueueOptions: { deduplicationID: id },
    })(id, role);
  let idle = new Set<string>();
  const pumps = [
    startDuePump(store, {
      roles: ["router", "worker"],
      everyMs: 500,
      isRunning: (id) => sessions.has(id),
      async start(due) {
        if (!isLeader()) return;
        // Routers come first.
        const unqueued = await due
          .where((row) => row.not(IS_QUEUED))
          .orderBy("role")
          .execute();
        while (unqueued.length > 0) await Promise.all(unqueued.splice(0, QUEUED_AT_ONCE).map(enqueue));
      },
    }),
    startPump(store, {
      name: "free steps that nobody runs",
      everyMs: 1000,
      async work() {
        if (!membership.term()) return;
        const { rows } = await UNENDED.execute(store.db);
        hasRoom = rows.filter(({ queue }) => queue === "worker").length <= places;
        const pending = rows.filter(({ status }) => status === "PENDING");
        const unrun = pending
          .filter(({ id, executor }) =>
            executor === PROCESS_ID ? !running.has(id) : isLeader() && !membership.members().includes(executor),
          )
          .map(({ id }) => id);
        // Cancel a workflow only when it is seen idle twice. It may be just starting, on a replica that has just
        // joined.
        const lost = unrun.filter((id) => idle.has(id));
        idle = new Set(unrun);
        if (lost.length === 0) return;
        await DBOS.cancelWorkflows(lost);
        store.hints.send(["steps"]);
      },
    }),
    startPump(store, {
      name: "prune ended steps",
      everyMs: 2000,
      async work() {
        if (!isLeader()) return;
        const ended = await DBOS.listWorkflows({
          ...BARE,
          status: ["SUCCESS", "ERROR", "CANCELLED"],
          limit: PRUNED_AT_ONCE,
        });
        if (ended.length > 0) await DBOS.deleteWorkflows(ended.map(({ workflowID }) => workflowID));
      },
    }),
  ];

  return {
    // Don't wait long for DBOS, which hangs while the database is down. The other replicas free the workflows that it
    // leaves pending.
    async stop() {
      stopping.abort();
      const stopped = Promise.all(pumps.map((pump) => pump.stop())).then(() => DBOS.shutdown().catch(quiet));
      await Promise.all([Promise.race([stopped, sleep(1000)]), ...running.values()]);
    },
  };
}
