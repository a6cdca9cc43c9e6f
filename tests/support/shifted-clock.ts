export const HOUR_MS = 60 * 60_000;
export const DAY_MS = 24 * HOUR_MS;

/** An environment in which a program's wall clock is off by `ms`, and leaps an hour ahead at each SIGUSR2. */
export function shiftedClock(ms) {
  const shim = `
    let shift = ${ms};
    process.on("SIGUSR2", () => (shift += ${HOUR_MS}));
    const realNow = Date.now;
    Date.now = () => realNow() + shift;
    globalThis.Date = new Proxy(Date, {
      construct: (Real, args, target) => Reflect.construct(Real, args.length ? args : [Date.now()], target),
    });`;
  return { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(shim)}` };
}
