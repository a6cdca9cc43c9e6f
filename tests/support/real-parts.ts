import { existsSync } from "node:fs";
import { installLine, locate } from "../../scripts/system-packages.js";
import { UV } from "../../scripts/uv.js";

/**
 * For `describe.skipIf(!has("postgres"))`. A skip is never silent, and where REQUIRE_REAL_PARTS is set, as it is by
 * .ci/run, it is a failure.
 */
export function has(part: string): boolean {
  return locate(part) !== undefined || skip(`${part} is not installed. Install it with: ${installLine([part])}`);
}

export const hasUv = () => existsSync(UV) || skip("uv is not installed. `npm test` installs it with pip3.");

function skip(advice: string): false {
  if (process.env.REQUIRE_REAL_PARTS) throw new Error(advice);
  // Not console.warn, which vitest may hide for a file whose tests are all skipped.
  process.stderr.write(`\n!!! SKIPPING TESTS: ${advice}\n\n`);
  return false;
}

/** For tests that must be root. Their skip is as loud, but no failure: nothing can be installed to mend it. */
export function isRoot(inOrderTo: string): boolean {
  if (process.getuid?.() === 0) return true;
  process.stderr.write(`\n!!! SKIPPING TESTS that must be root to ${inOrderTo}.\n\n`);
  return false;
}

/** CI has a quarter of an hour, so it takes a sample where THOROUGH=1 takes all. */
export const sampled = (sample, all) => (process.env.THOROUGH ? all : sample);
