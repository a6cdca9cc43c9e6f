import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { Hint } from "./hints.ts";
import type { Store } from "./store.ts";

export interface Pump {
  /** Asks for a run, as a hint does. */
  run(): void;
  /** Resolves once the run in progress, if any, has finished. */
  stop(): Promise<void>;
}

interface PumpOptions {
  /** For the log. */
  name: string;
  hint?: Hint;
  /** Runs the work at this interval too, for items that become due with time and to retry after a failure. */
  everyMs?: number;
  /** Does what the rows say is due. */
  work(): Promise<unknown>;
}

/**
 * Runs `work` now, at every hint and at every interval, never twice at once. Hints that arrive during a run cause one
 * more run.
 */
export function startPump(store: Store, { name, hint, everyMs, work }: PumpOptions): Pump {
  let running: Promise<void> | undefined;
  let wanted = false;
  let stopped = false;
  let lastFailure: string | undefined;

  async function drain() {
    while (wanted && !stopped) {
      // SQLite answers without yielding. Yield here, so that sockets are served.
      await new Promise(setImmediate);
      wanted = false;
      try {
        if (!stopped) await work();
        lastFailure = undefined;
      } catch (error) {
        if (messageOf(error) !== lastFailure) log.error(`Can't ${name}`, { cause: messageOf(error) });
        lastFailure = messageOf(error);
      }
    }
    running = undefined;
  }

  function run() {
    if (stopped) return;
    wanted = true;
    running ??= drain();
  }

  const unlisten = hint && store.listen(hint, run);
  const timer = everyMs ? setInterval(run, everyMs) : undefined;
  run();
  return {
    run,
    async stop() {
      stopped = true;
      unlisten?.();
      clearInterval(timer);
      await running;
    },
  };
}

interface SideBySideOptions<Item> extends Pick<PumpOptions, "name" | "hint"> {
  atOnce: number;
  due(): Promise<Item[]>;
  /** The item may have been dealt with since it was listed. The signal aborts when the pump stops. */
  work(item: Item, signal: AbortSignal): Promise<void>;
}

/** A pump that works on up to `atOnce` items concurrently, so that a slow item doesn't hold up the others. */
export function startSideBySide<Item extends { id: string }>(store: Store, options: SideBySideOptions<Item>): Pump {
  const { name, hint, atOnce, due, work } = options;
  const running = new Map<string, { halt: AbortController; finished: Promise<unknown> }>();
  /** When each due item last failed. Failed items go last, so that a few that always fail can't take every slot. */
  let failedAt = new Map<string, number>();
  const pump = startPump(store, {
    name,
    hint,
    everyMs: 1000,
    async work() {
      const items = await due();
      failedAt = new Map(items.map(({ id }) => [id, failedAt.get(id) ?? 0]));
      for (const item of items.toSorted((a, b) => (failedAt.get(a.id) ?? 0) - (failedAt.get(b.id) ?? 0))) {
        if (running.has(item.id) || running.size >= atOnce) continue;
        const halt = new AbortController();
        const finished = work(item, halt.signal)
          .catch((error) => {
            failedAt.set(item.id, performance.now());
            log.error(`Can't ${name}`, { cause: messageOf(error) });
          })
          .finally(() => running.delete(item.id));
        running.set(item.id, { halt, finished });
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
