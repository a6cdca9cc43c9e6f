import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { usageRoutes } from "../../../brain/api/routes/usage-routes.ts";
import { costOf, openPrices } from "../../../brain/models/prices.ts";
import { does, says } from "../../support/agent-rig.ts";
import { onBothDatabases, startRig } from "../../support/test-rig.ts";
import { scratchFolder } from "../daemon/scratch.ts";

const TRUE = does(["start", { command: "true" }]);
/** A dollar for each of the rig's replies. */
const DOLLAR_A_CALL = { main: { input: 9000, output: 10_000 } };

async function work(rig, rounds) {
  for (let round = 0; round < rounds; round++) await rig.settle().then(() => rig.endJobs());
}

test("a cost counts fresh, cached and written input at their own prices", () => {
  const tokens = { input: 1_000_000, cached: 500_000, written: 100_000, output: 200_000 };
  expect(costOf({ input: 3, cached: 0.3, cache_write: 3.75, output: 15 }, tokens)).toBe((1.2 + 0.15 + 0.375 + 3) * 1e9);
  expect(costOf({ input: 3, output: 15 }, tokens)).toBe(6e9);
});

test("an edit of the price table counts at once, and a mistake in it changes nothing", async () => {
  const path = join(scratchFolder(), "prices.toml");
  const prices = openPrices(path);
  expect([prices("deepseek-flash")?.input > 0, prices("gpt-5.5"), prices("constructor")]).toEqual([
    true,
    undefined,
    undefined,
  ]);
  await expect
    .poll(() => [writeFileSync(path, '\ufeff["gpt-5.5"]\r\ninput = 1\r\noutput = 2'), prices("gpt-5.5")][1])
    .toEqual({ input: 1, output: 2 });
  writeFileSync(path, "[gpt-5.5]\ninput = 5\noutput = 5");
  expect(prices("gpt-5.5")).toEqual({ input: 1, output: 2 });
  expect(() => openPrices(path)).toThrow(/name with a dot in quotes/);
});

test("a call that a crash cuts short still counts", async () => {
  const crash = new AbortController();
  const rig = await startRig(() => Promise.resolve(crash.abort()).then(() => crash.signal.throwIfAborted()), {
    caps: { day: { tokens: 500 } },
  });
  const id = await rig.begin("a");
  await rig.step(id, crash.signal);
  await rig.settle();
  expect([rig.requests.length, await rig.replies()]).toEqual([1, [expect.stringContaining("Today's cap")]]);
});

onBothDatabases((start) => {
  test("a task pauses at its cap and asks, and the owner's word allows as much again", async () => {
    const rig = await start(() => TRUE, { prices: DOLLAR_A_CALL, caps: { task: { usd: 3 } } });
    const id = await rig.begin("a");
    await work(rig, 10);
    expect([rig.requests.length, await rig.replies()]).toEqual([
      3,
      [expect.stringMatching(/paused.*\$3.00 of \$3.00.*\n.*task steer/)],
    ]);
    await rig.steer(id, "go on");
    await work(rig, 10);
    expect([rig.requests.length, (await rig.task(id)).state]).toEqual([6, "paused"]);
  });

  test("the day's cap holds every role, falls back on tokens where a price is unknown, and lifts at midnight", async () => {
    const rig = await start((_, { isRouter }) => (isRouter ? says("Hello.") : TRUE), {
      caps: { day: { tokens: 330 } },
    });
    const id = await rig.begin("a");
    await work(rig, 10);
    await rig.say("anyone there?");
    await rig.settle();
    expect(rig.requests).toHaveLength(3);
    expect(await rig.replies()).toEqual([
      expect.stringContaining("330 of 330 tokens whose price is unknown"),
      expect.stringContaining("Your message is kept"),
    ]);

    rig.clock.now = Date.parse("2030-01-02");
    await rig.step("router");
    await rig.step(id);
    expect([(await rig.replies()).at(-1), (await rig.task(id)).state]).toEqual(["Hello.", "working"]);
    const usage = (by) =>
      usageRoutes[0].handle({
        store: rig.store,
        caps: { day: { usd: 1, tokens: 330 } },
        query: { by, days: 30, limit: 10 },
      });
    expect(await usage("day")).toMatchObject({
      items: [
        { key: "2030-01-02", calls: 2 },
        { calls: 3, input: 300, output: 30, costUsd: null },
      ],
      today: { unpricedTokens: 220 },
    });
    expect((await usage("task")).items).toMatchObject([
      { key: id, title: "Work", calls: 4 },
      { key: "router", calls: 1 },
    ]);
  });
});
