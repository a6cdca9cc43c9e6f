import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/**
 * Forces garbage collection when the daemon goes quiet. V8 collects only when its heap runs short. Buffers don't count
 * towards that heap and an idle daemon never fills it, so a download would leave tens of megabytes behind for good.
 */

const QUIET_MS = 15_000;
/** V8 needs this many collections to release its spare pages and the bytecode that it no longer uses. */
const COLLECTIONS_WHEN_QUIET = 8;

let gc: (() => void) | undefined;
let quiet: NodeJS.Timeout | undefined;

function collector() {
  if (!gc) setFlagsFromString("--expose-gc");
  gc ??= runInNewContext("gc");
  return gc;
}

/** Call this on each piece of work. It restarts the timer. */
export function collectWhenQuiet(): void {
  quiet ??= setTimeout(() => {
    for (let round = 0; round < COLLECTIONS_WHEN_QUIET; round++) setTimeout(() => collector()?.(), round * 100).unref();
  }, QUIET_MS).unref();
  quiet.refresh();
}
