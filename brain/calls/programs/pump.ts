import type { RoleOf } from "../../loop/role.ts";
import { type Pump, startSideBySide } from "../../store/pump.ts";
import type { Store } from "../../store/store.ts";
import { advanceProgram, duePrograms } from "./advance.ts";
import { createThreads } from "./replay.ts";

const MAX_THREADS = 16;
/** The pump checks once a second, which is too seldom for timers shorter than this. */
const SHORT_TIMER_MS = 1000;

/** Runs the programs that have a new input or a timer that is due. */
export function startPrograms(store: Store, roleOf: RoleOf): Pick<Pump, "stop"> {
  const threads = createThreads(store.db, MAX_THREADS);

  /** Closes the threads of stopped programs. Stopping a program only deletes its rows. */
  async function closeOrphans(): Promise<void> {
    const kept = threads.keptIds();
    if (kept.length === 0) return;
    const alive = await store.db.selectFrom("programs").select("id").where("id", "in", kept).execute();
    for (const id of kept) if (!alive.some((program) => program.id === id)) void threads.close(id);
  }

  const pump = startSideBySide(store, {
    name: "run programs",
    hint: "programs",
    atOnce: MAX_THREADS,
    due: () => closeOrphans().then(() => duePrograms(store.db, store.now()).execute()),
    async work({ id }, signal) {
      let wakeAt: number | undefined;
      while (!signal.aborted) {
        const moved = await advanceProgram(store, roleOf, threads, id, signal).catch((error) => {
          if (!signal.aborted) throw error;
        });
        if (!moved) break;
        wakeAt = moved.wakeAt;
      }
      const waitMs = (wakeAt ?? Number.POSITIVE_INFINITY) - store.now();
      if (waitMs < SHORT_TIMER_MS) setTimeout(pump.run, waitMs + 1).unref();
    },
  });
  return {
    async stop() {
      await pump.stop();
      await Promise.all(threads.keptIds().map(threads.close));
    },
  };
}
