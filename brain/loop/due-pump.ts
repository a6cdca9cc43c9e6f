import { dueQuery, type Session } from "../sessions/sessions.ts";
import { type Pump, startPump } from "../store/pump.ts";
import type { Store } from "../store/store.ts";
import type { RoleName } from "../store/tables.ts";

/** If hints name more sessions than this, the pump checks all sessions instead. */
const MAX_NAMED = 200;

export type DueSession = Pick<Session, "id" | "role">;

interface Options {
  roles: RoleName[];
  /** How often to check all sessions. This finds those that became due with time, and those whose hints were lost. */
  everyMs: number;
  /** Whether this process is already stepping the session. If so, that run listens for its own wake hints. */
  isRunning(id: string): boolean;
  /** Called with a query for the sessions that may need starting. */
  start(due: ReturnType<typeof dueQuery>): Promise<void>;
}

/** Finds the sessions that are due. It checks those that hints name at once, and all sessions periodically. */
export function startDuePump(
  store: Store,
  { roles, everyMs, isRunning, start }: Options,
): Pick<Pump, "stop"> & { consider(id: string): void } {
  let named: Set<string> | "all" = "all";
  const pump = startPump(store, {
    name: "start steps",
    async work() {
      const among = named === "all" ? undefined : [...named];
      named = new Set();
      const due = dueQuery(store.db, store.now(), roles);
      if (among?.length !== 0) await start(among ? due.where("id", "in", among) : due);
    },
  });

  function sweep(): void {
    named = "all";
    pump.run();
  }

  function consider(id: string): void {
    if (isRunning(id)) return;
    if (named !== "all" && named.add(id).size > MAX_NAMED) named = "all";
    pump.run();
  }

  const timer = setInterval(sweep, everyMs);
  const listeners = [store.listen("steps", sweep), store.hints.listenToAll("wake", consider)];
  return {
    consider,
    stop() {
      clearInterval(timer);
      for (const unlisten of listeners) unlisten();
      return pump.stop();
    },
  };
}
