import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { contextSizeOf } from "../../../brain/models/context-size.ts";

async function serve(routes) {
  const asked = [];
  const server = createServer(({ url, headers }, response) => {
    asked.push([url, headers.authorization]);
    response.writeHead(url in routes ? 200 : 404).end(JSON.stringify(routes[url]));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}/v1`;
  return { asked, size: contextSizeOf({ api: "openai", url, key: "key", name: "gpt-4" }) };
}

const list = (entry) => ({
  data: [
    { id: "another", context_length: 999 },
    { id: "gpt-4", ...entry },
  ],
});

test.each([
  ["vLLM", { "/v1/models": list({ max_model_len: 6000 }) }],
  ["OpenRouter", { "/v1/models": list({ context_length: 6000 }) }],
  ["llama.cpp", { "/v1/models": list({ meta: { n_ctx: 6000, n_ctx_train: 32_768 } }) }],
  ["llama.cpp, under any name", { "/props": { default_generation_settings: { n_ctx: 6000 } } }],
  ["Ollama", { "/v1/models": list({}), "/api/ps": { models: [{ name: "gpt-4:latest", context_length: 6000 }] } }],
  ["LM Studio", { "/api/v0/models": list({ loaded_context_length: 6000, max_context_length: 32_768 }) }],
])("the context size is read from %s", async (_, routes) => {
  expect(await (await serve(routes)).size()).toBe(6000);
});

test.each([
  [{}],
  [{ "/v1/models": "nonsense", "/props": { default_generation_settings: { n_ctx: 0 } } }],
  [{ "/api/v0/models": list({ state: "not-loaded", max_context_length: 32_768 }) }],
])("a local server that answers %j has no known size, whatever its model is called", async (routes) => {
  expect(await (await serve(routes)).size()).toBeUndefined();
});

test("a server is asked only when the size is needed, and once for many steps", async () => {
  const { asked, size } = await serve({ "/v1/models": list({ max_model_len: 6000 }) });
  expect(asked).toEqual([]);
  await Promise.all([size(), size()]);
  await size();
  expect(asked).toEqual([["/v1/models", "Bearer key"]]);
});

test("a provider's own model has the size in the table", async () => {
  expect(await contextSizeOf({ api: "responses", name: "gpt-4" })()).toBe(8192);
});
