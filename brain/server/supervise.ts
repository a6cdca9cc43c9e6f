import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { log } from "../../common/log.ts";
import { sleepUnless } from "../../common/time.ts";

const RESTART_WAIT_MS = { first: 500, longest: 30_000 };
/** How long a program that was asked to stop may take. One that is suspended never would. */
const STOP_WAIT_MS = 10_000;

/** Its IPC channel ends it if this process is killed. */
export function launch(program: string, args: string[]): ChildProcess {
  return fork(program, args, { stdio: ["ignore", "inherit", "inherit", "ipc"], execArgv: [] });
}

interface Supervised {
  name: string;
  start(): ChildProcess;
  /** One that is running already. */
  first?: ChildProcess;
  /** With this it isn't started again. */
  finalCode?: number;
}

/** Runs a program, again whenever it dies, until `stop` aborts. */
export async function keepRunning({ name, start, first, finalCode }: Supervised, stop: AbortSignal): Promise<void> {
  let child = first ?? start();
  function end() {
    child.kill();
    setTimeout(() => child.kill("SIGKILL"), STOP_WAIT_MS).unref();
  }
  if (stop.aborted) end();
  stop.addEventListener("abort", end);
  for (let waitMs = RESTART_WAIT_MS.first; ; waitMs = Math.min(waitMs * 2, RESTART_WAIT_MS.longest)) {
    const startedAt = performance.now();
    if (child.exitCode === null && child.signalCode === null) await once(child, "exit");
    if (child.exitCode === finalCode) return;
    if (performance.now() - startedAt > RESTART_WAIT_MS.longest) waitMs = RESTART_WAIT_MS.first;
    // Ctrl-C reaches the program too, and may end it first, so this waits before it says anything.
    await sleepUnless(stop, waitMs);
    if (stop.aborted) return;
    log.warn(`The ${name} ended and is being started again`, { exit: child.exitCode ?? String(child.signalCode) });
    child = start();
  }
}
