import { dueQuery, type Session } from "../sessions/sessions.ts";
import { type Pump, startPump } from "../store/pump.ts";
import type { Store } from "../store/store.ts";
import type { RoleName } from "../store/tables.ts";

/** With more woken sessions than this, all are looked at. */
const MAX_NAMED = 200;

export type DueSession = Pick<Session, "id" | "role">;

interface Options {
  roles: RoleName[];
  /** How often to look at all of them: for those that fall due with time, and for hints that were lost. */
  everyMs: number;
  /** A session that this process is stepping hears of its wakes itself. */
  isRunning(id: string): boolean;
  /** Gets a query for the sessions that may need starting. */
  start(due: ReturnType<typeof dueQuery>): Promise<void>;
}

/** Finds the sessions that are due. It looks at those that hints name, and only now and then at all of them. */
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
