import { describe, expect, test } from "vitest";
import { runChaos } from "../chaos/run.ts";
import { has } from "../support/real-parts.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";

describe.skipIf(!canSandbox || !has("postgres"))("a short run of chaos", { timeout: 400_000 }, () => {
  test("on three replicas breaks no guarantee", async () => {
    const { wrong, tasks } = await runChaos({ engine: "postgres", seed: 1, faults: 20, machines: 2, people: 4 });
    expect(wrong).toEqual([]);
    expect(tasks.done).toBeGreaterThan(0);
  });

  test("is seen to run a command twice once the journal keeps nothing", async () => {
    const { wrong } = await runChaos({ engine: "sqlite", seed: 1, faults: 1, machines: 1, people: 1, journal: false });
    expect(wrong).toContainEqual(expect.stringMatching(/ran twice$/));
  });
});
