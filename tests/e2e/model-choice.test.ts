import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { useBrowser } from "../support/browser.ts";
import { startPostgres } from "../support/postgres.ts";
import { has } from "../support/real-parts.ts";
import { balance } from "../support/replicas.ts";
import { startScriptedModel } from "../support/scripted-model.ts";
import { startWorld } from "../support/test-world.ts";
import { ON_SQLITE } from "../support/world.ts";

const GOOD = "good-key-5f2a";
const openPage = useBrowser();

const keyOf = ({ headers }) => headers.authorization?.replace("Bearer ", "");
const isTrial = ({ tools }) => tools.includes("confirm");

/** Takes one key, and says which model answered. The model "slow" never does. */
function script(request) {
  if (keyOf(request) !== GOOD) return { status: 401, text: `Bad key ${keyOf(request)}` };
  if (request.model === "slow") return new Promise((resolve) => request.signal.addEventListener("abort", resolve));
  return isTrial(request) ? { calls: [{ name: "confirm", args: { word: "OK" } }] } : { text: `I am ${request.model}.` };
}

async function startModel() {
  const model = await startScriptedModel(script);
  onTestFinished(model.close);
  return model;
}

const piping = (world, input, ...args) => world.start(args, { input }).finished;
const answer = async (world) => (await world.farhand("ask", "who?", "--wait")).stdout.trim();

test.runIf(process.env.THOROUGH)(
  "`farhand model` replaces a refused key and a model with no restart, until the settings change",
  async () => {
    const world = await startWorld({ script, env: { ...ON_SQLITE, FARHAND_WORKER_MODEL: "first" } });
    const watchdog = world.start(["watchdog"]);
    expect(await answer(world)).toMatch(/Set FARHAND_MODEL_KEY and start the brain again, or run `farhand model key`/);
    expect(await world.farhand("model", "test")).toMatchObject({ code: 1, stderr: expect.stringContaining("refused") });
    const refused = await piping(world, "also-bad", "model", "key");
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("Nothing was changed") });
    expect(existsSync(join(world.server.home, "brain", "model.toml"))).toBe(false);

    const changed = await piping(world, `${GOOD}\n`, "model", "key");
    await expect.poll(async () => (await world.replies()).at(-1)).toBe("I am first.");
    await world.farhand("model", "set", "second", "--role", "router");
    await expect.poll(() => watchdog.stderr).toContain("is looking");
    await world.post("/v1/watchdog/questions", { text: "All well?" });
    await expect
      .poll(() =>
        world.model.requests.filter(({ role }) => role === "watchdog").map((one) => `${one.model} ${keyOf(one)}`),
      )
      .toContain(`second ${GOOD}`);
    const shown = [
      changed,
      refused,
      await world.farhand("model", "--json"),
      await world.farhand("config"),
      world.brain,
      watchdog,
    ];
    expect(shown.map(({ stdout, stderr }) => stdout + stderr).join()).not.toMatch(/good-key|also-bad|test-model-key/);

    await world.killBrain();
    await world.startBrain();
    expect(await answer(world)).toBe("I am second.");
    await world.killBrain();
    await world.startBrain({ FARHAND_MODEL_KEY: GOOD, FARHAND_WORKER_MODEL: "third", FARHAND_TIME_ZONE: "Asia/Tokyo" });
    expect((await world.farhand("time-zone", "UTC")).stderr).toContain("Nothing was changed: FARHAND_TIME_ZONE");
    expect([await answer(world), (await world.get("/v1/model")).saved]).toEqual(["I am third.", "overridden"]);

    expect(await world.farhand("model", "reset")).toMatchObject({
      code: 0,
      stdout: expect.not.stringContaining("saved"),
    });

    const naming = await world.request("POST", "/v1/model", { api: "@ai-sdk/mistral", name: "x" });
    const forking = await world.request("POST", "/v1/sessions/router/fork", { step: 1, model: "npm:left-pad:x" });
    expect([naming.status, forking.status]).toEqual([400, 403]);
  },
);

test("a refusal that arrives after its key was replaced holds nothing up", async () => {
  const replaced = new AbortController();
  const world = await startWorld({
    script: async (request) => {
      if (keyOf(request) !== GOOD) await once(replaced.signal, "abort");
      return script(request);
    },
  });
  const message = await world.say("who?");
  await expect.poll(() => world.model.requests.length).toBe(1);
  await world.post("/v1/model", { key: GOOD, name: "new" });
  replaced.abort();
  expect([await world.outcome(message), (await world.replies())[0]]).toEqual(["settled", "I am new."]);
});

test.skipIf(!has("postgres"))("a first model and a later change reach every replica", async () => {
  const [model, postgres] = await Promise.all([startModel(), startPostgres()]);
  onTestFinished(postgres.stop);
  const world = await startWorld({ env: { FARHAND_DATABASE_URL: await postgres.createDatabase() } });
  await world.killBrain();
  const replicas = balance(world);
  const [first, second] = [await replicas.add().start(), await replicas.add().start()];
  await first.request("/v1/model", { api: "openai", url: model.url, key: GOOD, name: "one" });
  await expect.poll(() => second.process.stderr).toContain("openai/one");
  await first.request("/v1/model", { name: "two" });
  await first.kill("SIGTERM");
  expect(await answer(world)).toBe("I am two.");
});

test.skipIf(!has("chromium"))(
  "the dashboard replaces a key that it had saved, cancels a trial and changes the time zone",
  async () => {
    const model = await startModel();
    const world = await startWorld({ env: ON_SQLITE });
    const file = join(world.server.home, "brain", "model.toml");
    // As version 0.1.0 saved it.
    writeFileSync(file, `api = "openai"\nkey = "revoked-key"\nurl = "${model.url}"\nname = "first"\n`);
    await world.killBrain();
    await world.startBrain();
    const { page, signIn, see, press, follow, type, inspect } = await openPage(world, "phone");
    await signIn();
    await type("Message Farhand", "who?", "Send");
    await see("under Settings in the dashboard");
    expect((await world.replies()).join()).not.toContain("FARHAND_");

    await follow("Settings");
    await press("Test the models");
    await see("The key was refused");
    await inspect("settings");
    await type("API key", GOOD, "Use this key");
    await see("is in use from the next call on");
    expect(await page.getByLabel("API key").inputValue()).toBe("");
    await expect.poll(async () => (await world.replies()).at(-1)).toBe("I am first.");

    await press("Model");
    await type("Model name", "slow", "Use this model");
    await expect.poll(() => model.requests.at(-1).model).toBe("slow");
    await press("Cancel");
    await see("Cancelled.");
    await expect.poll(() => model.requests.at(-1).signal.aborted).toBe(true);
    expect(readFileSync(file, "utf8") + world.brain.stderr).not.toMatch(/slow| error /);

    await press("Provider");
    await press("Other");
    await type("Another zone", "Asia/Kathmandu", "Use this zone");
    await see("from your choice");
    await inspect("settings-change");
    expect((await world.farhand("usage")).stdout).toContain("cap (Asia/Kathmandu)");
  },
);
