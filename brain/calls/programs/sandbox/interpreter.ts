/**
 * The brain's handle on the thread that runs a program. It enforces the time limit, the only one that the thread can't.
 */
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { messageOf } from "../../../../common/problem.ts";
import { MAX_BUSY_MS } from "../limits.ts";
import type { Progress, Source } from "./messages.ts";

/** A thread can't be started from the TypeScript source, so tests use the built file. */
const THREAD = new URL(
  import.meta.url.endsWith(".ts") ? "../../../../dist/brain/program-thread.js" : "program-thread.js",
  import.meta.url,
);
/** For the thread's own JavaScript, which holds copies of the program's texts. */
const RESOURCE_LIMITS = { maxOldGenerationSizeMb: 256, maxYoungGenerationSizeMb: 4, stackSizeMb: 16 };
const CHECK_MS = 100;

function processorMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

export interface Interpreter {
  /** Takes inputs as JSON. After an ending, the thread is gone. */
  feed(inputs: string[], signal: AbortSignal): Promise<Progress>;
  close(): Promise<unknown>;
}

export async function openInterpreter(source: Source, maxBusyMs = MAX_BUSY_MS): Promise<Interpreter> {
  const thread = new Worker(THREAD, { workerData: source, resourceLimits: RESOURCE_LIMITS, env: {}, execArgv: [] });
  // An error while nobody waits for the thread must not end the brain.
  thread.on("error", () => {});
  await once(thread, "message");
  let spentMs = 0;

  async function feed(inputs: string[], signal: AbortSignal): Promise<Progress> {
    const overtime = new AbortController();
    const [began, before] = [performance.now(), processorMs()];
    // Node 20 can't measure one thread's processor time. Estimate it as the lesser of the elapsed time and the whole
    // process's processor time.
    const usedIn = (elapsedMs: number) => Math.min(elapsedMs, processorMs() - before);
    const checking = setInterval(() => {
      if (spentMs + usedIn(performance.now() - began) > maxBusyMs) overtime.abort();
    }, CHECK_MS);
    try {
      thread.postMessage(inputs);
      const [progress]: Progress[] = await once(thread, "message", {
        signal: AbortSignal.any([signal, overtime.signal]),
      });
      if (!progress) throw new Error("its thread gave no answer");
      spentMs += usedIn(progress.busyMs);
      if (spentMs > maxBusyMs && !progress.ending) overtime.abort();
      overtime.signal.throwIfAborted();
      return progress;
    } catch (error) {
      await thread.terminate();
      signal.throwIfAborted();
      const text = overtime.signal.aborted
        ? `It computed for over ${maxBusyMs / 1000} s. Look for an endless loop, and leave heavy work to a command.`
        : `It crashed: ${messageOf(error)}`;
      return { calls: [], digest: "", busyMs: 0, ending: { text, isError: true } };
    } finally {
      clearInterval(checking);
    }
  }

  return { feed, close: () => thread.terminate() };
}
