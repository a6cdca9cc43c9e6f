import { expect, test, vi } from "vitest";
import { withRetries } from "../../../brain/models/gate.ts";
import { ModelFailure } from "../../../brain/models/model.ts";

const run = (model, signal = new AbortController().signal) => withRetries(model)({}, signal);

test("a passing failure is retried, no sooner than the provider asked", async () => {
  const model = vi.fn().mockResolvedValue("reply");
  model.mockRejectedValueOnce(new ModelFailure("busy", true, 800));
  const start = performance.now();
  expect(await run(model)).toBe("reply");
  expect(performance.now() - start).toBeGreaterThan(750);
});

test.each([
  ["a failure that keeps coming is given three attempts", new ModelFailure("busy", true), 3],
  ["a lasting failure is not retried", new ModelFailure("bad key", false), 1],
  ["a long Retry-After is left to the caller", new ModelFailure("busy", true, 10_001), 1],
  ["a bug is not retried", new TypeError("bug"), 1],
])("%s", async (_, error, attempts) => {
  const model = vi.fn().mockRejectedValue(error);
  await expect(run(model)).rejects.toBe(error);
  expect(model).toHaveBeenCalledTimes(attempts);
});

test("aborting ends the wait, with the caller's reason", async () => {
  const stop = new AbortController();
  const reason = new Error("stopped");
  const model = vi.fn().mockRejectedValue(new ModelFailure("busy", true, 10_000));
  setImmediate(() => stop.abort(reason));
  await expect(run(model, stop.signal)).rejects.toBe(reason);
  expect(model).toHaveBeenCalledTimes(1);
});
