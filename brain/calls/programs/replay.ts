/**
 * Replays a program up to the state in its rows, and then continues it. A thread that has just run is kept for a while,
 * so that a program with many quick calls isn't replayed for each. That is only a cache: closing a thread loses
 * nothing.
 */
import type { Db } from "../../store/store.ts";
import type { Program } from "./lifetime.ts";
import { type Interpreter, openInterpreter } from "./sandbox/interpreter.ts";
import type { Progress } from "./sandbox/messages.ts";

/**
 * The more a thread would cost to replay, the longer it is kept. A replay of N inputs then follows a wait of N seconds,
 * so the cost of replays can't grow with the square of the calls.
 */
const KEPT_MS = { least: 10_000, perInput: 1000, most: 60 * 60_000 };
const INPUTS_AT_ONCE = 64;
const DIVERGED = "When it was replayed it made other calls than the first time, so it can't go on.";

interface Thread {
  interpreter: Interpreter;
  /** How many inputs the thread has been given. */
  seen: number;
  digest: string;
}

export type Threads = ReturnType<typeof createThreads>;

/** `most` counts the threads that are running and those that are kept. */
export function createThreads(db: Db, most: number, open = openInterpreter) {
  /** The idle threads, longest idle first. */
  const kept = new Map<string, Thread & { expiry: NodeJS.Timeout }>();
  let running = 0;

  function take(id: string): Thread | undefined {
    const thread = kept.get(id);
    kept.delete(id);
    clearTimeout(thread?.expiry);
    return thread;
  }
  const close = (id: string) => take(id)?.interpreter.close();

  const bodies = async ({ id }: Program, first: number, last: number) => {
    const rows = db.selectFrom("programInputs").select("body").where("programId", "=", id).orderBy("position");
    return (await rows.where("position", ">=", first).where("position", "<=", last).execute()).map(({ body }) => body);
  };

  async function threadFor(program: Program): Promise<Thread | undefined> {
    const known = take(program.id);
    // A kept thread is ahead of the rows if its last calls were never committed. It can't be reused then.
    if (known && known.seen <= program.seen) return known;
    await known?.interpreter.close();
    for (const id of kept.keys()) if (kept.size + running > most) await close(id);
    const [source] = await bodies(program, 0, 0);
    return source ? { interpreter: await open(JSON.parse(source)), seen: 0, digest: "" } : undefined;
  }

  /** Undefined if the program has ended meanwhile. */
  async function runOn(program: Program, thread: Thread, signal: AbortSignal): Promise<Progress | undefined> {
    for (;;) {
      const isReplay = thread.seen < program.seen;
      if (!isReplay && thread.digest !== program.digest)
        return { calls: [], digest: "", busyMs: 0, ending: { text: DIVERGED, isError: true } };
      const last = Math.min(thread.seen + INPUTS_AT_ONCE, isReplay ? program.seen : program.inputs);
      const inputs = await bodies(program, thread.seen + 1, last);
      if (inputs.length === 0) return undefined;
      const progress = await thread.interpreter.feed(inputs, signal);
      Object.assign(thread, { seen: last, digest: progress.digest });
      if (isReplay && progress.ending?.isError === false)
        return { ...progress, ending: { text: DIVERGED, isError: true } };
      if (!isReplay || progress.ending) return progress;
    }
  }

  return {
    /** Runs a program on its new inputs. Returns what it does next, and how many inputs it has now seen. */
    async advance(program: Program, signal: AbortSignal): Promise<(Progress & { seen: number }) | undefined> {
      running++;
      let thread: Thread | undefined;
      try {
        thread = await threadFor(program);
        const progress = thread && (await runOn(program, thread, signal));
        if (!thread || !progress) return undefined;
        const { seen } = thread;
        if (!progress.ending) {
          const keptMs = Math.min(KEPT_MS.least + seen * KEPT_MS.perInput, KEPT_MS.most);
          kept.set(program.id, { ...thread, expiry: setTimeout(() => close(program.id), keptMs) });
          thread = undefined;
        }
        return { ...progress, seen };
      } finally {
        running--;
        await thread?.interpreter.close();
      }
    },
    keptIds: () => [...kept.keys()],
    close,
  };
}
