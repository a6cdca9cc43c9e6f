import { setTimeout as sleep } from "node:timers/promises";

export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

/** Sleeps for `ms`. If `stop` aborts, it resolves early and doesn't throw. */
export const sleepUnless = (stop: AbortSignal, ms: number) => sleep(ms, undefined, { signal: stop }).catch(() => {});

/** A clock that never jumps. `performance.now()` is one too, but loads nine modules into an idle daemon. */
export const uptimeMs = () => process.uptime() * 1000;
