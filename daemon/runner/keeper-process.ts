import { spawn } from "node:child_process";
import { closeSync, openSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { inheritedEnvironment } from "../processes/environment.ts";
import type { StatePaths } from "../state-folder.ts";

const START_TIMEOUT_MS = 15_000;
const MAX_LOG_BYTES = 1024 * 1024;

/** Starts a detached keeper, and resolves once it listens. */
export function startKeeperProcess(paths: StatePaths, id: string, loginPath: string): Promise<void> {
  const logSize = statSync(paths.keeperLog, { throwIfNoEntry: false })?.size ?? 0;
  const logFile = openSync(paths.keeperLog, logSize > MAX_LOG_BYTES ? "w" : "a", 0o600);
  return new Promise<void>((resolve, reject) => {
    // The build puts the keeper beside every part of the daemon.
    const keeper = spawn(process.execPath, [fileURLToPath(new URL("keeper.js", import.meta.url)), id], {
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
