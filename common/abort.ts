/**
 * A controller that also aborts when `parent` does. Abort it once its work is over, which makes the parent forget it.
 * `AbortSignal.any` can't do this job: on Node 20 it leaks for as long as the parent lives.
 */
export function childController(parent: AbortSignal): AbortController {
  const child = new AbortController();
  const follow = () => child.abort();
  parent.addEventListener("abort", follow);
  child.signal.addEventListener("abort", () => parent.removeEventListener("abort", follow));
  if (parent.aborted) follow();
  return child;
}
