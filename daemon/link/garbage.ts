import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/**
 * V8 collects only when its own heap runs short, which buffers don't count towards and an idle daemon never causes. So a
 * download would leave tens of megabytes behind for good.
 */

const QUIET_MS = 15_000;
/** It takes this many for V8 to let go of its spare pages, and of the bytecode that only the work needed. */
const COLLECTIONS_WHEN_QUIET = 8;

let gc: (() => void) | undefined;
let quiet: NodeJS.Timeout | undefined;

function collector() {
  if (!gc) setFlagsFromString("--expose-gc");
  gc ??= runInNewContext("gc");
  return gc;
}

/** Call at each piece of work. */
export function collectWhenQuiet(): void {
  quiet ??= setTimeout(() => {
    for (let round = 0; round < COLLECTIONS_WHEN_QUIET; round++) setTimeout(() => collector()?.(), round * 100).unref();
  }, QUIET_MS).unref();
  quiet.refresh();
}
