import { Agent, getGlobalDispatcher, setGlobalDispatcher } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { ask, call, result, TOOLS, user } from "./asking.ts";
import { delta, rawServer, sse } from "./raw-server.ts";

const serving = (...events) => rawServer((response) => response.end(sse(...events)));
const tokens = { prompt_tokens: 100, completion_tokens: 7 };

test.each([
  ["Groq's, in a field of its own", { x_groq: { usage: tokens } }, { input: 100, output: 7 }],
  ["xAI's, with reasoning only in the total", { usage: { ...tokens, total_tokens: 400 } }, { output: 300 }],
  ["Moonshot's cached tokens", { usage: { ...tokens, cached_tokens: 80 } }, { cached: 80 }],
  [
    "OpenRouter's cache writes",
    { usage: { ...tokens, prompt_tokens_details: { cache_write_tokens: 90 } } },
    { written: 90 },
  ],
])("usage is read: %s", async (_, fields, usage) => {
  const { url } = await serving({ ...delta({ content: "Hi" }, "stop"), ...fields });
  expect((await ask({ api: "openai", url })).usage).toMatchObject(usage);
});

test("a closing chunk of usage stands for a missing finish reason, and usage beside content doesn't", async () => {
  const { url } = await serving(delta({ content: "Hi" }), { choices: [], usage: tokens });
  expect(await ask({ api: "openai", url })).toMatchObject({ finish: "complete" });
  expect(await ask({ api: "openai", url, maxOutputTokens: 7 })).toMatchObject({ finish: "length" });
  const cut = await serving({ ...delta({ content: "Hi" }), usage: tokens });
  await expect(ask({ api: "openai", url: cut.url })).rejects.toMatchObject({ fault: "broken" });
});

test("a Mistral model gets ids of nine characters, and no user message directly after a result", async () => {
  const { url, bodies } = await serving(delta({ content: "Hi" }, "stop"));
  const calling = { role: "assistant", api: "anthropic", blocks: [call("toolu_01")] };
  await ask({ api: "openai", url, name: "devstral-small" }, [user("a"), calling, result("toolu_01", "ok"), user("b")]);
  const { messages } = bodies[0];
  expect(messages.map(({ role }) => role)).toEqual(["system", "user", "assistant", "tool", "assistant", "user"]);
  expect(messages[3].tool_call_id).toMatch(/^[a-z\d]{9}$/);
  expect(messages[2].tool_calls[0].id).toBe(messages[3].tool_call_id);
});

test("a query in the URL is sent beside the API's own", async () => {
  let path;
  const { url } = await rawServer((response, request) => {
    path = request.url;
    response.end(sse({ candidates: [{ finishReason: "STOP" }] }));
  });
  await ask({ api: "google", url: `${url}?team=a` });
  expect(path).toBe("/v1/models/some-model:streamGenerateContent?alt=sse&team=a");
});

test.each(["google", "@ai-sdk/google"])("%s gets each tool's JSON Schema unconverted", async (api) => {
  const { url, bodies } = await serving({ candidates: [{ finishReason: "STOP" }] });
  await ask({ api, url, key: "key" });
  const [{ parameters, ...tool }] = TOOLS;
  expect(bodies[0].tools).toEqual([{ functionDeclarations: [{ ...tool, parametersJsonSchema: parameters }] }]);
});

test("a long idle time outlasts fetch's own timeouts", async () => {
  const usual = getGlobalDispatcher();
  setGlobalDispatcher(new Agent({ headersTimeout: 1, bodyTimeout: 1 }));
  onTestFinished(() => setGlobalDispatcher(usual));
  const waiting = [];
  const { url } = await rawServer((response) => waiting.push(response));
  const patient = ask({ api: "openai", url, idleMs: 600_000 });
  await expect.poll(() => waiting.length, { timeout: 10_000 }).toBe(1);
  await expect(ask({ api: "openai", url })).rejects.toThrow("Headers Timeout");
  waiting[0].end(sse(delta({ content: "Hi" }, "stop")));
  expect(await patient).toMatchObject({ finish: "complete" });
});
