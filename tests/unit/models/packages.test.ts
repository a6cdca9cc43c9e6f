import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { withoutAmbientKeys } from "../../../brain/models/provider-package.ts";
import { loadSettings } from "../../../brain/settings/load.ts";
import { chooseModels, namedModel } from "../../../brain/settings/models.ts";
import { startScriptedModel } from "../../support/scripted-model.ts";
import { ask, result, user } from "./asking.ts";
import { rawServer } from "./raw-server.ts";

const GOOGLE = JSON.stringify(createRequire(import.meta.url).resolve("@ai-sdk/google"));

let home;
beforeEach(() => {
  home = mkdtempSync(join(tmpdir(), "farhand-packages-"));
  vi.stubEnv("FARHAND_HOME", home);
});
afterEach(() => {
  vi.unstubAllEnvs();
  rmSync(home, { recursive: true });
});

function install(name, source) {
  mkdirSync(join(home, "node_modules", name), { recursive: true });
  writeFileSync(join(home, "node_modules", name, "index.js"), source);
}

const modelsFor = (env) => chooseModels(loadSettings({}, { ...env, FARHAND_HOME: home }).values, env);

test.each(["npm:acme-provider", "@ai-sdk/google"])(
  "%s is found in the home or beside Farhand, and gets its signatures back",
  async (api) => {
    install("acme-provider", `exports.createAcme = require(${GOOGLE}).createGoogleGenerativeAI;`);
    const { url, close, requests } = await startScriptedModel(() => ({ calls: [{ name: "read" }] }), {
      thinking: true,
    });
    onTestFinished(close);
    const { blocks } = await ask({ api, url, key: "key" });
    await ask({ api, url, key: "key" }, [user("a"), { role: "assistant", api, blocks }, result("call_1", "ok")]);
    expect(requests[1].body.contents[1].parts[0].thoughtSignature).toBeTypeOf("string");
  },
);

test.each([
  [undefined, /isn't installed.\nRun `npm install --prefix ".+" @acme\/provider`/],
  ["exports.other = 1;", /is not a provider/],
  ['exports.createAcme = () => ({ languageModel: () => ({ specificationVersion: "v2" }) });', /is not a provider/],
  ['throw new Error("No region.");', /can't be loaded: No region/],
])("a package whose source is %j is a mistake in the setup", async (source, advice) => {
  if (source) install("@acme/provider", source);
  const { url } = await rawServer(() => {});
  await expect(ask({ api: "@acme/provider", url })).rejects.toMatchObject({
    fault: "setup",
    message: expect.stringMatching(advice),
  });
});

test("a key that the package found by itself stays out of errors", async () => {
  vi.stubEnv("GOOGLE_GENERATIVE_AI_API_KEY", "ambient-key");
  const { url } = await rawServer((response) => response.writeHead(401).end("Bad key: ambient-key"));
  await expect(ask({ api: "@ai-sdk/google", url })).rejects.toThrow("Bad key: [key]");
});

test("a key that the package found by itself goes to no URL of the settings", async () => {
  vi.stubEnv("ACME_API_KEY", "ambient-key");
  const send = vi.fn();
  const callWith = (endpoint, authorization) =>
    withoutAmbientKeys({ url: new URL("https://proxy.invalid"), ...endpoint }, send)("", {
      headers: { authorization },
    });
  await expect(callWith({}, "Bearer ambient-key")).rejects.toThrow(/ACME_API_KEY isn't sent.*\nSet FARHAND_MODEL_KEY/);
  expect(send).not.toHaveBeenCalled();
  await callWith({ key: "ambient-key" }, "Bearer ambient-key");
  await callWith({}, "AWS4-HMAC-SHA256 Signature=1");
  expect(send).toHaveBeenCalledTimes(2);
});

test("a key in the URL's query stays out of errors", async () => {
  const { url } = await rawServer((response) =>
    response.writeHead(404).end("No /x?api-version=2025-01&key=a%2Bsecret"),
  );
  await expect(ask({ api: "openai", url: `${url}?api-version=2025-01&key=a%2Bsecret` })).rejects.toThrow(
    "api-version=2025-01&key=[key]",
  );
});

test("a package needs a model's name but no key, and can't be a path", () => {
  const env = { FARHAND_MODEL_API: "@ai-sdk/mistral" };
  expect(modelsFor(env)).toMatch("Set FARHAND_WORKER_MODEL");
  expect(modelsFor({ ...env, FARHAND_WORKER_MODEL: "m" }).router).toMatchObject({ api: "@ai-sdk/mistral", name: "m" });
  expect(() => modelsFor({ FARHAND_MODEL_API: "@a/b/../../../x" })).toThrow("FARHAND_MODEL_API");
});

test.each([
  [
    "@ai-sdk/amazon-bedrock:us.amazon.nova-pro-v1:0",
    { api: "@ai-sdk/amazon-bedrock", name: "us.amazon.nova-pro-v1:0", key: undefined },
  ],
  ["@cf/meta/llama-4", { api: "deepseek", name: "@cf/meta/llama-4" }],
  ["qwen3:8b", { api: "deepseek", name: "qwen3:8b" }],
  ["openrouter:qwen/qwen3:free", { api: "openrouter", name: "qwen/qwen3:free", key: "o" }],
])("the fallback %s is %j", (given, model) => {
  expect(namedModel(modelsFor({ DEEPSEEK_API_KEY: "d" }).worker, given, { OPENROUTER_API_KEY: "o" })).toMatchObject(
    model,
  );
});

test("a Gemini key in the environment doesn't change how a local server is spoken to", () => {
  const env = { GEMINI_API_KEY: "g", OPENROUTER_API_KEY: "o", FARHAND_MODEL_URL: "http://127.0.0.1:11434/v1" };
  expect(modelsFor(env).worker).toMatchObject({ api: "openai", key: undefined });
});
