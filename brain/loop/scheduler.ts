import { setTimeout as sleep } from "node:timers/promises";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { dueSessions } from "../sessions/sessions.ts";
import { type Pump, startPump } from "../store/pump.ts";
import type { Store } from "../store/store.ts";
import type { RoleName } from "../store/tables.ts";
import type { RoleOf } from "./role.ts";
import { step } from "./step.ts";

/** A step that can't even record its failure, as on a full disk, may have paid for a model call. */
const UNRECORDED_FAILURE_WAIT_MS = 60_000;

/** Runs every due step of these roles: sessions side by side, and one step at a time in each. */
export function startScheduler(store: Store, roleOf: RoleOf, roles: RoleName[]): Pump {
  const running = new Map<string, { halt: AbortController; finished: Promise<void> }>();

  async function run(id: string, role: RoleName, halt: AbortController) {
    const unlisten = store.listen(`halt:${id}`, () => halt.abort());
    try {
      await step(store, await roleOf(store.db, { id, role }), id, halt.signal);
    } catch (error) {
      log.error("Can't record a step", { session: id, cause: messageOf(error) });
      // Being halted only cuts the wait short.
      await sleep(UNRECORDED_FAILURE_WAIT_MS, undefined, { signal: halt.signal }).catch(() => {});
    }
    unlisten();
    running.delete(id);
    pump.run();
  }

  const pump = startPump(store, {
    name: "start steps",
    hint: "steps",
    everyMs: 1000,
    async work() {
      for (const { id, role } of await dueSessions(store.db, store.now(), roles)) {
        if (running.has(id)) continue;
        const halt = new AbortController();
        running.set(id, { halt, finished: run(id, role, halt) });
      }
    },
  });

  return {
    run: pump.run,
    async stop() {
      await pump.stop();
      for (const { halt } of running.values()) halt.abort();
      await Promise.all([...running.values()].map(({ finished }) => finished));
    },
  };
}
