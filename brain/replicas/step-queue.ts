/**
 * Spreads steps over the replicas, through DBOS queues. The rows still say what is due, and a step's commit is still a
 * compare-and-set, so a workflow that is lost or run twice costs at most a model call.
 */
import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { DBOS } from "@dbos-inc/dbos-sdk";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { RoleOf } from "../loop/role.ts";
import { runSteps } from "../loop/scheduler.ts";
import { dueSessions } from "../sessions/sessions.ts";
import { PROCESS_ID } from "../store/hints.ts";
import { poolTo } from "../store/postgres-connections.ts";
import { type Pump, startPump } from "../store/pump.ts";
import type { Store } from "../store/store.ts";
import type { RoleName } from "../store/tables.ts";
import type { Membership } from "./membership.ts";

const POLL_MS = 50;
const LAUNCH_LOCK = 7422;
const PRUNED_AT_ONCE = 1000;
const BARE = { loadInput: false, loadOutput: false };

const sessionOf = ({ workflowID }: { workflowID: string }) => workflowID.split(" ")[0];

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

  async function run(id: string, session: string, role: RoleName): Promise<void> {
    const term = membership.term();
    const finished = term
      ? runSteps(store, roleOf, { id: session, role }, [term.ended, stopping.signal])
      : sleep(POLL_MS * 10);
    running.set(id, finished);
    await finished;
    running.delete(id);
    // The session may be due again, and can be queued once this workflow is seen to have ended.
    setTimeout(() => store.hints.send(["steps"]), POLL_MS / 2);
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
  const pool = poolTo(url, { synchronous_commit: "off" }, { max: 4 });
  // Its version is fixed, so that during an upgrade any replica takes any step.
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
    // Replicas that start together make its tables once. Waiting inside a query would block its concurrent index builds.
    while (!(await launching.query("select pg_try_advisory_lock($1) as held", [LAUNCH_LOCK])).rows[0].held)
      await sleep(POLL_MS);
    await DBOS.launch();
    const settings = { minPollingIntervalMs: POLL_MS, onConflict: "always_update" } as const;
    await DBOS.registerQueue("router", settings);
    await DBOS.registerQueue("worker", { ...settings, globalConcurrency: Math.max(1, callsAtOnce - 1) });
  } finally {
    launching.release(true);
  }

  const isLeader = () => membership.members()[0] === PROCESS_ID;
  let idle = new Set<string>();
  const pumps = [
    startPump(store, {
      name: "queue steps",
      hint: "steps",
      everyMs: 500,
      async work() {
        const due = isLeader() ? await dueSessions(store.db, store.now(), ["router", "worker"]) : [];
        if (due.length === 0) return;
        const queued = new Set((await DBOS.listQueuedWorkflows(BARE)).map(sessionOf));
        for (const { id, role } of due.filter(({ id }) => !queued.has(id))) {
          const once = {
            workflowID: `${id} ${randomUUID()}`,
            queueName: role,
            enqueueOptions: { deduplicationID: id },
          };
          await DBOS.startWorkflow(step, once)(id, role);
        }
        // Hints come in bursts, and DBOS's own list is far dearer than ours.
        await sleep(POLL_MS / 5 + queued.size);
      },
    }),
    startPump(store, {
      name: "free steps that nobody runs",
      everyMs: 1000,
      async work() {
        if (!membership.term()) return;
        const pending = await DBOS.listQueuedWorkflows({ ...BARE, status: "PENDING" });
        const unrun = pending.filter(({ workflowID, executorId = "" }) =>
          executorId === PROCESS_ID
            ? !running.has(workflowID)
            : isLeader() && !membership.members().includes(executorId),
        );
        // Only at the second look: one may be just starting, on a replica that has just joined.
        const lost = unrun.map(({ workflowID }) => workflowID).filter((id) => idle.has(id));
        idle = new Set(unrun.map(({ workflowID }) => workflowID));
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
    // DBOS would wait for a database that is down. What it leaves pending, the others free.
    async stop() {
      stopping.abort();
      const stopped = Promise.all(pumps.map((pump) => pump.stop())).then(() => DBOS.shutdown().catch(quiet));
      await Promise.all([Promise.race([stopped, sleep(1000)]), ...running.values()]);
    },
  };
}
