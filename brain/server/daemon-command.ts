/**
 * The daemon's program. The brain drives this FARHAND_HOME's daemon through its command line, and imports none of its
 * code.
 */
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { messageOf, Problem } from "../../common/problem.ts";

export const DAEMON = fileURLToPath(new URL("../daemon/farhand-daemon.js", import.meta.url));

/** A list of approvals holds the whole content of each waiting write. */
const MAX_OUTPUT_BYTES = 256 * 1024 * 1024;

export async function daemonCommand(...args: string[]): Promise<string> {
  try {
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [DAEMON, ...args], {
      maxBuffer: MAX_OUTPUT_BYTES,
    });
    process.stderr.write(stderr);
    return stdout;
  } catch (error) {
    const said = error instanceof Error && "stderr" in error ? String(error.stderr).trim() : "";
    throw new Problem(said || messageOf(error));
  }
}
