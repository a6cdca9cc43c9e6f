type Lane = "router" | "worker";

/**
 * A limit on model calls at once. Workers never take the last slot, and wait behind the Router, so a person is answered
 * however busy they are. Each session waits for at most one.
 */
export function createSlots(limit: number) {
  const waiting: Record<Lane, Set<() => void>> = { router: new Set(), worker: new Set() };
  const taken: Record<Lane, number> = { router: 0, worker: 0 };
  const most: Record<Lane, number> = { router: limit, worker: Math.max(1, limit - 1) };

  function admit(): void {
    for (const role of ["router", "worker"] as const) {
      for (const enter of waiting[role]) {
        if (taken.router + taken.worker >= limit || taken[role] >= most[role]) break;
        taken[role]++;
        enter();
      }
    }
  }

  return async function inSlot<T>(role: Lane, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    await new Promise<void>((resolve, reject) => {
      const leave = () => waiting[role].delete(enter) && reject(signal.reason);
      function enter() {
        waiting[role].delete(enter);
        signal.removeEventListener("abort", leave);
        resolve();
      }
      signal.addEventListener("abort", leave);
      waiting[role].add(enter);
      admit();
    });
    try {
      return await work();
    } finally {
      taken[role]--;
      admit();
    }
  };
}
