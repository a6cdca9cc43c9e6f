import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { MODEL_APIS } from "../../../brain/models/model.ts";
import { loadSettings } from "../../../brain/settings/load.ts";
import { afterChange } from "../../../brain/settings/model-change.ts";
import { namedModel, PROVIDER_KEYS } from "../../../brain/settings/models.ts";
import { modelsInForce, underNewSettings } from "../../../brain/settings/models-in-force.ts";
import { parseSaved } from "../../../brain/settings/saved-model.ts";
import { BUILT_IN_APIS } from "../../../common/model-words.ts";
import { scratchFolder } from "../daemon/scratch.ts";

afterEach(() => vi.unstubAllEnvs());

function settingsOf(env = {}, toml = "") {
  const home = scratchFolder();
  writeFileSync(join(home, "farhand.toml"), toml);
  for (const [, variable] of PROVIDER_KEYS) vi.stubEnv(variable, env[variable] ?? "");
  return loadSettings({}, { ...env, FARHAND_HOME: home });
}

const after = (settings, ...changes) =>
  modelsInForce(
    settings,
    changes.reduce((saved, change) => afterChange(settings, saved, change), {}),
  );

const OWN = { FARHAND_MODEL_URL: "https://a.example.com/v1", FARHAND_MODEL_KEY: "a", FARHAND_WORKER_MODEL: "m" };

test("the CLI offers every built-in API", () => {
  expect(BUILT_IN_APIS.toSorted()).toEqual(MODEL_APIS.toSorted());
});

test.each([
  [{ ANTHROPIC_API_KEY: "a" }, "", "worker", "key", /^Set ANTHROPIC_API_KEY /],
  [OWN, "", "watchdog", "key", /^Set FARHAND_MODEL_KEY /],
  [OWN, "", "router", "name", /^Set FARHAND_WORKER_MODEL .*--role router/],
  [{ ...OWN, FARHAND_WORKER_KEY: "w" }, "", "worker", "key", /^Set FARHAND_WORKER_KEY .*--role worker/],
  [{ DEEPSEEK_API_KEY: "d", FARHAND_WATCHDOG_KEY: "w" }, "", "watchdog", "key", /^Set FARHAND_WATCHDOG_KEY /],
  [
    { DEEPSEEK_API_KEY: "d" },
    'model.api = "deepseek"\nmodel.key = "k"',
    "router",
    "key",
    /^Set model.key in .*farhand.toml /,
  ],
  [OWN, 'worker.url = "http://gpu/v1"', "worker", "url", /^Set worker.url in /],
  [OWN, 'worker.url = "http://gpu/v1"', "worker", "key", /^Set FARHAND_WORKER_KEY /],
  [OWN, "model.max_output = 99999", "worker", "maxOutput", /^Set model.max_output in /],
])("advice names where the setting came from: %j %s, %s's %s", (env, toml, role, part, advice) => {
  expect(after(settingsOf(env, toml))[role].advice[part]).toMatch(advice);
});

test("advice for a saved provider names no variable, and a fallback's names its own", () => {
  const settings = settingsOf({ ...OWN, ANTHROPIC_API_KEY: "x", FARHAND_WORKER_FALLBACK: "anthropic:c" });
  const { worker } = after(settings, { url: "http://gpu/v1" });
  expect([worker.advice.key, worker.advice.url, worker.advice.name].join()).not.toContain("FARHAND_");
  expect(namedModel(worker, "anthropic:c").advice).toMatchObject({
    key: "Set ANTHROPIC_API_KEY and start the brain again.",
    name: expect.stringContaining("FARHAND_WORKER_FALLBACK"),
  });
});

test("a key stays with its server, and is never sent to another", () => {
  const settings = settingsOf({ ...OWN, OPENAI_API_KEY: "o" });
  const keysAfter = (...changes) => Object.values(after(settings, ...changes)).map(({ key }) => key);
  expect(keysAfter({ name: "n" }, { api: "openai", url: "https://a.example.com/v1/" })).toEqual(["a", "a", "a"]);
  expect(keysAfter({ api: "openai" })).toEqual(["o", "o", "o"]);
  for (const url of ["https://b.example.com/v1", "http://127.0.0.1:1/v1"])
    expect(keysAfter({ key: "b" }, { role: "watchdog", key: "w" }, { url })).toEqual([undefined, undefined, undefined]);
  const split = { role: "worker", api: "anthropic", key: "c" };
  expect(keysAfter(split)).toEqual(["a", "c", "a"]);
  expect(() => keysAfter(split, { key: "z" })).toThrow("different providers");
});

test("a change of name or key copies nothing from the settings, and keeps their package", () => {
  const settings = settingsOf({
    FARHAND_MODEL_API: "@ai-sdk/mistral",
    FARHAND_MODEL_KEY: "a",
    FARHAND_WORKER_MODEL: "m",
  });
  const saved = afterChange(settings, {}, { name: "n" });
  expect(saved.worker).toEqual({ name: "n" });
  expect(modelsInForce(settings, saved).worker).toMatchObject({ api: "@ai-sdk/mistral", key: "a", name: "n" });
});

test("a new key in the settings replaces a saved key and keeps the chosen name, and a new model replaces both", () => {
  const saved = afterChange(settingsOf(OWN), {}, { name: "n", key: "b" });
  const workerWith = (env) => {
    const settings = settingsOf({ ...OWN, ...env });
    const { name, key } = modelsInForce(settings, underNewSettings(settings, saved) ?? saved).worker;
    return `${name} ${key}`;
  };
  expect([{}, { FARHAND_MODEL_KEY: "c" }, { FARHAND_WORKER_MODEL: "z" }].map(workerWith)).toEqual([
    "n b",
    "n c",
    "z a",
  ]);
});

test("the file of version 0.1.0 counts while the settings name no model, as it did", () => {
  const namesWith = (env) => {
    const settings = settingsOf(env);
    const models = modelsInForce(settings, parseSaved('api = "deepseek"\nkey = "k"\n', settings));
    return Object.values(models).map(({ name }) => name);
  };
  expect([namesWith({}), namesWith(OWN)]).toEqual([
    ["deepseek-flash", "deepseek-v4-pro", "deepseek-flash"],
    ["m", "m", "m"],
  ]);
  expect(() => parseSaved('key = "secret', settingsOf())).toThrow(/^\S+ is damaged.\nDelete it/);
});
