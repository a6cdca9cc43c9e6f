import { setMaxListeners } from "node:events";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { sleepUnless } from "../../common/time.ts";
import { nextHint } from "../store/next-hint.ts";
import type { Pump } from "../store/pump.ts";
import type { Store } from "../store/store.ts";
import type { RoleName } from "../store/tables.ts";
import { type DueSession, startDuePump } from "./due-pump.ts";
import type { Role, RoleOf } from "./role.ts";
import { type Run, step } from "./step.ts";

/**
 * The wait after a step that couldn't even record its failure, as on a full disk. Each such step may have paid for a
 * model call.
 */
const UNRECORDED_FAILURE_WAIT_MS = 5000;

interface RunOptions {
  /** Aborts when the process is stopping. */
  stopping: AbortSignal;
  /** Aborts when this process may no longer call models. */
  ended?: AbortSignal;
  /** How long to wait for the next wake after a turn that left the session idle. */
  lingerMs?(): number;
}

/** Steps a session for as long as it is due. Stops early if the session is halted or a signal aborts. Never throws. */
export async function runSteps(
  store: Store,
  roleOf: RoleOf,
  session: DueSession,
  { stopping, ended, lingerMs }: RunOptions,
): Promise<void> {
  const { id } = session;
  const halt = new AbortController();
  const abort = () => halt.abort();
  const run: Run = { stopping };
  let role: Role | undefined;
  let isRoleStale = false;
  let wasWoken = false;
  const listeners = [
    store.listen(`halt:${id}`, abort),
    store.listen(`wake:${id}`, () => {
      wasWoken = true;
    }),
    store.listen("models", () => {
      isRoleStale = true;
    }),
  ];
  const ends = ended ? [stopping, ended] : [stopping];
  for (const signal of ends) signal.addEventListener("abort", abort);
  try {
    let isDue = !ends.some(({ aborted }) => aborted);
    while (isDue && !halt.signal.aborted) {
      // A session that only wakes itself keeps its role, until the owner changes a model or a prompt.
      if (!role || !run.session || isRoleStale) {
        isRoleStale = false;
        role = await roleOf(store.db, session);
      }
      wasWoken = false;
      isDue = await step(store, role, id, halt.signal, run);
      const waitMs = !isDue && !wasWoken && run.log ? lingerMs?.() : 0;
      if (waitMs) await nextHint(store, `wake:${id}`, waitMs, halt.signal);
      isDue ||= wasWoken;
    }
  } catch (error) {
    log.error("Can't record a step", { session: id, cause: messageOf(error) });
    do await sleepUnless(halt.signal, UNRECORDED_FAILURE_WAIT_MS);
    while (!halt.signal.aborted && (await store.trouble()));
  }
  for (const unlisten of listeners) unlisten();
  for (const signal of ends) signal.removeEventListener("abort", abort);
}

/** Runs every due step of these roles in this process: sessions side by side, and one step at a time in each. */
export function startScheduler(store: Store, roleOf: RoleOf, roles: RoleName[]): Pick<Pump, "stop"> {
  const running = new Map<string, Promise<void>>();
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);

  async function run(session: DueSession) {
    await runSteps(store, roleOf, session, { stopping: stopping.signal });
    running.delete(session.id);
    pump.consider(session.id);
  }

  const pump = startDuePump(store, {
    roles,
    everyMs: 1000,
    isRunning: (id) => running.has(id),
    async start(due) {
      for (const session of await due.execute()) if (!running.has(session.id)) running.set(session.id, run(session));
    },
  });

  return {
    async stop() {
      await pump.stop();
      stopping.abort();
      await Promise.all(running.values());
    },
  };
}
