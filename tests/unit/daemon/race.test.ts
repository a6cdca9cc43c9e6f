import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { race } from "../../../daemon/link/race.ts";

beforeEach(() => void vi.useFakeTimers({ now: 0 }));
afterEach(() => void vi.useRealTimers());

/** `network` says how an attempt that starts now fares: "up", "refused", or else it hangs. */
async function run(addresses, network, options = {}) {
  const signals = [];
  const attempt = (address, signal) =>
    new Promise((resolve, reject) => {
      signals.push(signal);
      signal.addEventListener("abort", () => reject(Object.assign(new Error(), { code: "ABORT_ERR" })));
      const fate = network(address, Date.now());
      if (fate === "up") resolve(address);
      if (fate === "refused") reject(new Error("connect ECONNREFUSED"));
    });
  const racing = race(addresses, attempt, options).then((outcome) => ({ outcome, at: Date.now() }));
  await vi.runAllTimersAsync();
  return { ...(await racing), open: signals.filter(({ aborted }) => !aborted).length };
}

test("a silent address holds the next up for a moment, a refused one not at all, and only the winner stays open", async () => {
  const network = (address) => address;
  expect(await run(["silent", "refused", "up"], network)).toMatchObject({
    outcome: { address: "up" },
    at: 250,
    open: 1,
  });
});

test("when all fail, each has its own cause", async () => {
  expect(await run(["refused", "silent"], (address) => address)).toEqual({
    outcome: [
      { address: "refused", cause: expect.stringContaining("connection refused") },
      { address: "silent", cause: expect.stringContaining("no answer within 10 s") },
    ],
    at: 10_000,
    open: 0,
  });
});

test("a brain that comes back isn't kept waiting by another address's silence", async () => {
  const network = (address, now) => address === "usual" && (now < 2500 ? "refused" : "up");
  expect(await run(["usual", "blocked"], network)).toMatchObject({ outcome: { address: "usual" }, at: 3000 });
});

test("after a sleep, a network that swallowed every attempt is found within half a second of its return", async () => {
  const network = (_, now) => now > 4321 && "up";
  expect(await run(["usual", "other"], network, { eager: true })).toMatchObject({ at: 4400, open: 1 });
});
