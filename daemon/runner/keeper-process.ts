import { spawn } from "node:child_process";
import { closeSync, openSync, statSync } from "node:fs";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { inheritedEnvironment } from "../processes/environment.ts";
import { bundlePath } from "../processes/own-program.ts";

const START_TIMEOUT_MS = 15_000;
const MAX_LOG_BYTES = 1024 * 1024;

/** Starts a detached keeper, and resolves once it listens. */
export async function startKeeperProcess(paths: StatePaths, id: string, loginPath: string): Promise<void> {
  const keeper = [process.execPath, bundlePath("keeper"), id];
  // systemd sets INVOCATION_ID for its units. In its own systemd scope, the keeper isn't stopped with the daemon and
  // doesn't share its memory limit. A delegated scope also isn't stopped when one of its jobs runs out of memory.
  if (process.env.INVOCATION_ID) {
    const scope = [
      "--user",
      "--scope",
      "--quiet",
      "--collect",
      `--unit=farhand-keeper-${id}`,
      "--property=Delegate=yes",
      // systemd's default can be lower than the policy's limits, and the keeper could then fail to start threads.
      "--property=TasksMax=infinity",
    ];
    try {
      return await start(["systemd-run", ...scope, "--", ...keeper], paths, loginPath);
    } catch (error) {
      log.warn(`Can't give the keeper a systemd scope of its own: ${messageOf(error)}. It starts without one.`);
    }
  }
  return start(keeper, paths, loginPath);
}

function start([program = "", ...args]: string[], paths: StatePaths, loginPath: string): Promise<void> {
  const logSize = statSync(paths.keeperLog, { throwIfNoEntry: false })?.size ?? 0;
  const logFile = openSync(paths.keeperLog, logSize > MAX_LOG_BYTES ? "w" : "a", 0o600);
  return new Promise<void>((resolve, reject) => {
    const keeper = spawn(program, args, {
      cwd: paths.keepers,
      env: { ...inheritedEnvironment(), PATH: loginPath, FARHAND_HOME: paths.home },
      stdio: ["ignore", "pipe", logFile],
      detached: true,
      windowsHide: true,
    });
    const timer = setTimeout(() => keeper.kill("SIGKILL"), START_TIMEOUT_MS);
    keeper.on("error", reject).on("exit", (code, signal) => {
      clearTimeout(timer);
      reject(new Error(`it ended with ${signal ?? `code ${code}`}`));
    });
    keeper.stdout?.once("data", () => {
      clearTimeout(timer);
      keeper.stdout?.destroy();
      resolve();
    });
    keeper.unref();
  }).finally(() => closeSync(logFile));
}
