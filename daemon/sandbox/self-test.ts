import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { tellsOfFullDisk } from "../../common/full-disk.ts";
import { messageOf } from "../../common/problem.ts";
import { inheritedEnvironment } from "../processes/environment.ts";
import { bundlePath } from "../processes/own-program.ts";
import { removeSync } from "../processes/remove.ts";
import { makeTemporaryFolder } from "../processes/temporary-folder.ts";

const TIMEOUT_MS = 45_000;

export type SandboxStatus = { kind: "bubblewrap" | "seatbelt" } | { kind: "none"; problem: string };

/**
 * Finds out whether jobs can be confined here, by running a sandboxed command that tries forbidden things. If the test
 * fails on a full disk, the sandbox counts as working, so that jobs aren't left unconfined once there is room again. If
 * it really is broken, each job then fails with the cause.
 */
export async function testSandbox(): Promise<SandboxStatus> {
  const problem = await runTrial()
    .catch(retryIfTimedOut)
    .catch(
      (error) =>
        `The sandbox couldn't be tested: ${messageOf(error).slice(0, 500)}. Mend that, then restart the daemon.`,
    );
  if (problem && (process.platform === "win32" || !tellsOfFullDisk(problem)))
    return { kind: "none", problem: problem.replaceAll("\n", " ") };
  return { kind: process.platform === "darwin" ? "seatbelt" : "bubblewrap" };
}

/** A laptop may have slept through the first try. */
const retryIfTimedOut = (error: { killed?: boolean }) => (error.killed ? runTrial() : Promise.reject(error));

async function runTrial(): Promise<string> {
  const folder = makeTemporaryFolder("trial");
  try {
    const options = { cwd: folder, env: inheritedEnvironment(), timeout: TIMEOUT_MS, windowsHide: true };
    return (await promisify(execFile)(process.execPath, [bundlePath("sandbox-trial")], options)).stdout;
  } finally {
    removeSync(folder, { recursive: true, force: true });
  }
}
