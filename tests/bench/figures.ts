import { readdirSync, readFileSync } from "node:fs";

export const at = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
export const median = (values) => at(values, 0.5);
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function spread(values, unit, digits = 1) {
  const [low, middle, high] = [0.1, 0.5, 0.9].map((share) => at(values, share).toFixed(digits));
  return `${middle} ${unit} median (p10 ${low}, p90 ${high})`;
}

/** Prints each list of samples, and its median over the first one's. */
export function compare(samples, unit, digits = 1) {
  const [baseline] = Object.values(samples);
  for (const [name, values] of Object.entries(samples))
    console.log(`${name}: ${spread(values, unit, digits)}, ${(median(values) / median(baseline)).toFixed(2)}x`);
}

/** Takes turns, so that whatever else the computer is doing falls on all alike. The first turns only warm up. */
export async function inTurns(contenders, { turns, warmUp = 1 }) {
  const samples = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let turn = -warmUp; turn < turns; turn++) {
    for (const [name, measure] of Object.entries(contenders)) {
      const found = await measure();
      if (turn >= 0) samples[name].push(...[found].flat());
    }
  }
  return samples;
}

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export const memoryMiB = (pid, field = "VmRSS") =>
  new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024;

export function processorMs(pid) {
  const nanoseconds = (thread) => Number(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8").split(" ")[0]);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + nanoseconds(thread) / 1e6, 0);
}
