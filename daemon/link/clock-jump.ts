const TICK_MS = 500;
const JUMP_MS = 5000;

/** Calls `onJump` when the wall clock jumps, as it does after a sleep. Returns a function that stops watching. */
export function watchClock(onJump: () => void): () => void {
  let last = Date.now();
  const timer = setInterval(() => {
    const drift = Date.now() - last - TICK_MS;
    last = Date.now();
    if (Math.abs(drift) > JUMP_MS) onJump();
  }, TICK_MS);
  return () => clearInterval(timer);
}
