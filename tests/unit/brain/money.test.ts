import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { usageRoutes } from "../../../brain/api/routes/usage-routes.ts";
import { DEFAULT_MODELS } from "../../../brain/models/defaults.ts";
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

const RELEASED_FILE = `# DeepSeek's peak prices, as its page gave them in December 2026. Off peak it charges half.
["deepseek-flash"]
input = 0.30
cached = 0.006
output = 1.20

["deepseek-v4-pro"]
input = 1.32
cached = 0.044
output = 3.96
`;
const OFF_PEAK = "2030-01-01T12:00Z";
const PEAK = "2030-01-01T02:00Z";

/** Of 10,000 tokens in and 1,000 out, unless `tokens` says otherwise. */
async function dollarsFor(model, { file = "", at = OFF_PEAK, ...tokens } = {}) {
  const path = join(scratchFolder(), "prices.toml");
  if (file) writeFileSync(path, file);
  const price = await openPrices(path)(model.name, model);
  return price && costOf(price, { input: 10_000, cached: 0, output: 1000, ...tokens }, Date.parse(at)) / 1e9;
}

test("every default model has a price", async () => {
  for (const [api, names] of Object.entries(DEFAULT_MODELS))
    for (const name of Object.values(names)) expect(await dollarsFor({ api, name }), name).toBeGreaterThan(0);
});

test("the table knows peak hours, cache writes and the price of a long prompt", async () => {
  const flash = { api: "deepseek", name: "deepseek-flash" };
  expect([await dollarsFor(flash), await dollarsFor(flash, { at: PEAK })]).toEqual([0.0021, 0.0042]);
  const sonnet = { api: "anthropic", name: "claude-sonnet-5-5" };
  expect(await dollarsFor(sonnet, { cached: 5000, written: 4000 })).toBeCloseTo(0.002 + 0.0005 + 0.01 + 0.01, 9);
  expect(await dollarsFor(sonnet, { input: 10, cached: 5000, output: -1 })).toBeCloseTo(0.0005, 9);
  const gpt = { api: "responses", name: "gpt-5.5" };
  expect(await dollarsFor(gpt, { input: 200_000, output: 0 })).toBe(1);
  expect(await dollarsFor(gpt, { input: 300_000, output: 0 })).toBe(3);
});

test.each([
  [{ api: "openai", url: "http://127.0.0.1:11434/v1", key: "ollama", name: "mistral-nemo" }, undefined],
  [{ api: "openai", url: "http://127.0.0.1:11434/v1", name: "gpt-5.5" }, undefined],
  [{ api: "openai", url: "http://127.0.0.1:8080/v1", key: "k", name: "gpt-5.5", from: {} }, undefined],
  [{ api: "openai", url: "http://127.0.0.1:4000/v1", key: "k", name: "gpt-5.5" }, 0.08],
  [{ api: "openai", url: "http://192.168.1.9:8000/v1", key: "k", name: "deepseek-flash" }, 0.0021],
  [{ api: "anthropic", url: "http://gpu:8080", name: "claude-sonnet-5-5" }, undefined],
  [{ api: "openai", url: "https://llm.example.com/v1", name: "gpt-5.5" }, undefined],
  [{ api: "openrouter", key: "k", name: "openrouter/auto" }, undefined],
  [{ api: "openrouter", key: "k", name: "deepseek/deepseek-r1:free" }, 0],
  [{ api: "openai", url: "https://gateway.example.com/v1", key: "k", name: "gpt-5.5" }, 0.08],
  [{ api: "anthropic", url: "http://127.0.0.1:4000", key: "k", name: "claude-sonnet-5-5" }, 0.03],
  [{ api: "openai", url: "https://openrouter.ai/api/v1", key: "k", name: "anthropic/claude-sonnet-5.5" }, 0.03],
  [{ api: "google", key: "k", name: "models/gemini-2.5-pro" }, 0.0225],
  [{ api: "@ai-sdk/azure", name: "gpt-5.5" }, 0.08],
  [{ api: "@ai-sdk/google-vertex/anthropic", name: "claude-sonnet-4-5" }, 0.045],
])("a price depends on who serves the model: %j", async (model, dollars) => {
  expect(await dollarsFor(model)).toBe(dollars);
});

test("the prices that an earlier version wrote pin nothing, and those that the owner wrote win", async () => {
  const [flash, pro] = ["deepseek-flash", "deepseek-v4-pro"].map((name) => ({ api: "deepseek", name }));
  const added = `${RELEASED_FILE}\n[mine]\ninput = 1\noutput = 0\n`.replaceAll("\n", "\r\n");
  const edited = RELEASED_FILE.replace("output = 1.20", "output = 2");
  expect([
    await dollarsFor(flash, { file: RELEASED_FILE }),
    await dollarsFor(flash, { file: added }),
    await dollarsFor({ api: "openai", name: "mine" }, { file: added }),
    await dollarsFor(flash, { file: edited }),
    await dollarsFor(pro, { file: edited }),
    await dollarsFor(flash, { file: RELEASED_FILE.replace(/^#.*/, "") }),
  ]).toEqual([0.0021, 0.0021, 0.01, 0.005, 0.00858, 0.0042]);
});

test("an edit of the owner's prices counts at once, and a mistake in it changes nothing", async () => {
  const path = join(scratchFolder(), "prices.toml");
  const prices = openPrices(path);
  expect(await prices("constructor")).toBeUndefined();
  await expect
    .poll(() => [writeFileSync(path, '\ufeff["gpt-5.5"]\r\ninput = 1\r\noutput = 2'), prices("gpt-5.5")][1])
    .toEqual({ input: 1, output: 2 });
  writeFileSync(path, "[gpt-5.5]\ninput = 5\noutput = 5");
  expect(await prices("gpt-5.5")).toEqual({ input: 1, output: 2 });
  expect(() => openPrices(path)).toThrow(/name with a dot in quotes/);
});

test("with no price, ten cached tokens count as one", async () => {
  const usage = { input: 28_000, cached: 27_900, output: 10 };
  const rig = await startRig(() => says("Hello.", { usage }), { caps: { day: { tokens: 29_000 } } });
  for (let count = 0; count < 11; count++) await rig.say("hi").then(rig.settle);
  expect([rig.requests.length, (await rig.replies()).at(-1)]).toEqual([
    10,
    expect.stringContaining("29,000 of 29,000"),
  ]);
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
