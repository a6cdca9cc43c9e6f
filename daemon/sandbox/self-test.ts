import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { messageOf } from "../../common/problem.ts";

const TIMEOUT_MS = 15_000;

export type SandboxStatus = { kind: "bubblewrap" | "seatbelt" } | { kind: "none"; problem: string };

/** Finds out whether jobs can be confined here, by trying. */
export async function testSandbox(): Promise<SandboxStatus> {
  try {
    const args = ["--unshare-all", "--ro-bind", "/usr", "/usr", "--ro-bind-try", "/lib", "/lib"];
    await promisify(execFile)("bwrap", [...args, "--ro-bind-try", "/lib64", "/lib64", "/usr/bin/true"], {
      timeout: TIMEOUT_MS,
    });
    return { kind: "bubblewrap" };
  } catch (error) {
    return { kind: "none", problem: `bubblewrap failed: ${messageOf(error)}. Run: sudo apt-get install bubblewrap` };
  }
}
