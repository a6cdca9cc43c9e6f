import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { sleepUnless } from "../../common/time.ts";
import { dueSessions, type Session } from "../sessions/sessions.ts";
import { type Pump, startPump } from "../store/pump.ts";
import type { Store } from "../store/store.ts";
import type { RoleName } from "../store/tables.ts";
import type { RoleOf } from "./role.ts";
import { step } from "./step.ts";

/** A step that can't even record its failure, as on a full disk, may have paid for a model call. */
const UNRECORDED_FAILURE_WAIT_MS = 5000;

/**
 * Steps a session for as long as it is due, which ends early if it is halted or any of `ends` aborts. It never throws.
 */
export async function runSteps(
  store: Store,
  roleOf: RoleOf,
  session: Pick<Session, "id" | "role">,
  ends: AbortSignal[],
): Promise<void> {
  const halt = new AbortController();
  const abort = () => halt.abort();
  const unlisten = store.listen(`halt:${session.id}`, abort);
  for (const signal of ends) signal.addEventListener("abort", abort);
  try {
    let isDue = !ends.some(({ aborted }) => aborted);
    while (isDue && !halt.signal.aborted)
      isDue = await step(store, await roleOf(store.db, session), session.id, halt.signal);
  } catch (error) {
    log.error("Can't record a step", { session: session.id, cause: messageOf(error) });
    do await sleepUnless(halt.signal, UNRECORDED_FAILURE_WAIT_MS);
    while (!halt.signal.aborted && (await store.trouble()));
  }
  unlisten();
  for (const signal of ends) signal.removeEventListener("abort", abort);
}

/** Runs every due step of these roles in this process: sessions side by side, and one step at a time in each. */
export function startScheduler(store: Store, roleOf: RoleOf, roles: RoleName[]): Pump {
  const running = new Map<string, Promise<void>>();
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);

  async function run(session: Pick<Session, "id" | "role">) {
    await runSteps(store, roleOf, session, [stopping.signal]);
    running.delete(session.id);
    pump.run();
  }

  const pump = startPump(store, {
    name: "start steps",
    hint: "steps",
    everyMs: 1000,
    async work() {
      const due = await dueSessions(store.db, store.now(), roles);
      for (const session of due) if (!running.has(session.id)) running.set(session.id, run(session));
      // Those in a model call are listed too, so the more there are, the less often the list is read.
      if (due.length >= 10) await sleep(due.length / 10);
    },
  });

  return {
    run: pump.run,
    async stop() {
      await pump.stop();
      stopping.abort();
      await Promise.all(running.values());
    },
  };
}
