import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { DEFAULT_MODELS } from "../../../brain/models/defaults.ts";
import { loadSettings } from "../../../brain/settings/load.ts";
import { chooseModels } from "../../../brain/settings/models.ts";

function load({ file = "", env = {}, flags = {} }) {
  const home = mkdtempSync(join(tmpdir(), "farhand-settings-"));
  onTestFinished(() => rmSync(home, { recursive: true }));
  writeFileSync(join(home, "farhand.toml"), file);
  return loadSettings(flags, { ...env, FARHAND_HOME: home });
}

const modelsFor = (env) => chooseModels(load({ env }).values, env);
const OWN_SERVER = "http://127.0.0.1:11434/v1";

test("a flag wins over the environment, which wins over the file, unless it is empty", () => {
  const file = 'http = "file:1"';
  const host = (given) => load({ file, ...given }).values.http.host;
  const env = { FARHAND_HTTP: "env:1" };
  expect(host({ env, flags: { http: "flag:1" } })).toBe("flag");
  expect(host({ env })).toBe("env");
  expect(host({ env: { FARHAND_HTTP: "" } })).toBe("file");
});

test.each(["utf8", "utf16le"])("a file that Windows saved as %s is read", (encoding) => {
  const file = Buffer.from("\ufeff[tasks]\r\nat_once = 3\r\n", encoding);
  expect(load({ file }).values["tasks.at_once"]).toBe(3);
});

test.each([
  [{ file: "[tasks]\nat_onse = 3" }, /Did you mean "tasks.at_once"/],
  [{ file: "[tasks]\nat_once = 0" }, /tasks.at_once in .*farhand.toml can't be 0.\nIt must be a whole number/],
  [{ file: "\nhttp = 127.0.0.1:1" }, /line 2/],
  [{ env: { FARHAND_MODEL_ULR: OWN_SERVER } }, /Did you mean FARHAND_MODEL_URL/],
  [{ env: { FARHAND_MODEL_API: "claude" } }, /one of .*anthropic/],
  [{ env: { FARHAND_MODEL_URL: "localhost:11434" } }, /starts with http/],
  [{ env: { FARHAND_MODEL_KEY: "two words" } }, /^FARHAND_MODEL_KEY is not valid/],
  [{ flags: { grpc: "127.0.0.1:70000" } }, /^--grpc can't be/],
])("the mistake in %j is named", (given, cause) => {
  expect(() => load(given)).toThrow(cause);
});

test.each(["deepseek", "anthropic", "openai", "google", "openrouter"])("the key of %s alone is enough", (api) => {
  expect(modelsFor({ [`${api === "google" ? "GEMINI" : api.toUpperCase()}_API_KEY`]: "k" })).toMatchObject({
    router: { api, key: "k", name: DEFAULT_MODELS[api].router },
    worker: { api, key: "k", name: DEFAULT_MODELS[api].worker },
  });
});

test("a named API takes its own key among several", () => {
  const env = { FARHAND_MODEL_API: "anthropic", DEEPSEEK_API_KEY: "d", ANTHROPIC_API_KEY: "a" };
  expect(modelsFor(env).worker).toMatchObject({ api: "anthropic", key: "a" });
});

test("one's own server needs no key, and its one model serves both roles", () => {
  const { router } = modelsFor({ FARHAND_MODEL_URL: OWN_SERVER, FARHAND_WORKER_MODEL: "qwen" });
  expect(router).toMatchObject({ api: "openai", url: OWN_SERVER, key: undefined, name: "qwen" });
});

test("a role with a server of its own gets nobody else's key", () => {
  const env = {
    FARHAND_MODEL_API: "openai",
    FARHAND_MODEL_KEY: "k",
    OPENAI_API_KEY: "o",
    FARHAND_ROUTER_URL: OWN_SERVER,
  };
  expect(modelsFor(env)).toMatchObject({ router: { key: undefined }, worker: { key: "k", url: undefined } });
});

test.each([
  [{}, /Set DEEPSEEK_API_KEY, .*GEMINI_API_KEY or OPENROUTER_API_KEY/],
  [{ FARHAND_MODEL_KEY: "k" }, /Set FARHAND_MODEL_API/],
  [{ FARHAND_MODEL_API: "deepseek", OPENAI_API_KEY: "o" }, /Set DEEPSEEK_API_KEY or FARHAND_MODEL_KEY/],
])("with only %j it says what to set", (env, advice) => {
  expect(modelsFor(env)).toMatch(advice);
});

test.each([
  ["https://gateway.example.com/v1", undefined],
  ["https://api.deepseek.com/beta", "d"],
  ["http://127.0.0.1:8080/v1", "d"],
])("a provider's own key goes to that provider or this computer, and nowhere else (%s)", (url, key) => {
  for (const api of [undefined, "deepseek"]) {
    expect(modelsFor({ FARHAND_MODEL_URL: url, FARHAND_MODEL_API: api, DEEPSEEK_API_KEY: "d" }).worker.key).toBe(key);
  }
});
