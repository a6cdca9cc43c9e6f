import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { messageOf } from "../../common/problem.ts";
import { inheritedEnvironment } from "../processes/environment.ts";
import { bundlePath } from "../processes/own-program.ts";

const TIMEOUT_MS = 45_000;

export type SandboxStatus = { kind: "bubblewrap" | "seatbelt" } | { kind: "none"; problem: string };

/** Finds out whether jobs can be confined here, by confining a command that tries what it mustn't. */
export async function testSandbox(): Promise<SandboxStatus> {
  const problem = await runTrial().catch(
    (error) => `The sandbox couldn't be tested: ${messageOf(error).slice(0, 500)}. Mend that, then restart the daemon.`,
  );
  if (problem) return { kind: "none", problem: problem.replaceAll("\n", " ") };
  return { kind: process.platform === "darwin" ? "seatbelt" : "bubblewrap" };
}

async function runTrial(): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), "farhand-trial-"));
  try {
    const options = { cwd: folder, env: inheritedEnvironment(), timeout: TIMEOUT_MS, windowsHide: true };
    return (await promisify(execFile)(process.execPath, [bundlePath("sandbox-trial")], options)).stdout;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
