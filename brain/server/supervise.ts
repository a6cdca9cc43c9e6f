import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { log } from "../../common/log.ts";
import { sleepUnless } from "../../common/time.ts";

const RESTART_WAIT_MS = { first: 500, longest: 30_000 };
/** How long a program gets to stop before it is killed. A suspended one would never stop by itself. */
const STOP_WAIT_MS = 10_000;

/** The child's IPC channel makes it exit if this process is killed. */
export function launch(program: string, args: string[]): ChildProcess {
  return fork(program, args, { stdio: ["ignore", "inherit", "inherit", "ipc"], execArgv: [] });
}

interface Supervised {
  name: string;
  start(): ChildProcess;
  /** A child that is already running, to supervise first. */
  first?: ChildProcess;
  /** The program isn't restarted after it exits with this code. */
  finalCode?: number;
}

/** Runs a program and restarts it whenever it exits, until `stop` aborts. */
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
    // Ctrl-C reaches the child too, and may end it before `stop` aborts. So wait before logging a restart.
    await sleepUnless(stop, waitMs);
    if (stop.aborted) return;
    log.warn(`The ${name} ended and is being started again`, { exit: child.exitCode ?? String(child.signalCode) });
    child = start();
  }
}
