import type { Hint } from "./hints.ts";
import type { Store } from "./store.ts";

/** Resolves at the hint, after `ms`, or on abort, whichever is first. The caller then reads the rows again. */
export function nextHint(store: Store, hint: Hint, ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(finish, signal.aborted ? 0 : ms);
    const unlisten = store.listen(hint, finish);
    signal.addEventListener("abort", finish);
    function finish() {
      clearTimeout(timer);
      unlisten();
      signal.removeEventListener("abort", finish);
      resolve();
    }
  });
}
