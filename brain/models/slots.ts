/** The kinds of caller, in the order in which they are served. */
const LANES = ["owner", "shared", "worker"] as const;
type Lane = (typeof LANES)[number];

/**
 * Limits concurrent model calls. Only the owner's Router may take the last slot, so the owner gets an answer however
 * busy the brain is. Shared Routers go ahead of Workers, and take at most half the slots. Each session waits for at
 * most one slot.
 */
export function createSlots(limit: number) {
  const waiting: Record<Lane, Set<() => void>> = { owner: new Set(), shared: new Set(), worker: new Set() };
  const taken: Record<Lane, number> = { owner: 0, shared: 0, worker: 0 };

  const mostShared = Math.max(1, Math.floor(limit / 2));

  function hasRoom(lane: Lane): boolean {
    const others = taken.shared + taken.worker;
    if (taken.owner + others >= limit) return false;
    return lane === "owner" || (others < Math.max(1, limit - 1) && (lane === "worker" || taken.shared < mostShared));
  }

  function admit(): void {
    for (const lane of LANES) {
      for (const enter of waiting[lane]) {
        if (!hasRoom(lane)) break;
        taken[lane]++;
        enter();
      }
    }
  }

  return async function inSlot<T>(lane: Lane, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    await new Promise<void>((resolve, reject) => {
      const leave = () => waiting[lane].delete(enter) && reject(signal.reason);
      function enter() {
        waiting[lane].delete(enter);
        signal.removeEventListener("abort", leave);
        resolve();
      }
      signal.addEventListener("abort", leave);
      waiting[lane].add(enter);
      admit();
    });
    try {
      return await work();
    } finally {
      taken[lane]--;
      admit();
    }
  };
}
