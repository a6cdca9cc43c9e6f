import { LLMock } from "@copilotkit/aimock";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { DEFAULT_MODELS } from "../../../brain/models/defaults.ts";
import { MODEL_APIS } from "../../../brain/models/model.ts";
import { ask, result, user } from "./asking.ts";

// A mock written by others, so that a misreading of a wire format can't hide on both sides of a test.
const mock = new LLMock({ port: 0, host: "127.0.0.1", chunkSize: 5 });
const toolCalls = ["a", "b"].map((path) => ({ name: "read", arguments: JSON.stringify({ path }) }));

beforeAll(async () => {
  mock.on({ userMessage: "read both", hasToolResult: true }, { content: "Both are fine." });
  mock.onMessage("read both", { toolCalls });
  mock.onMessage("think", { reasoning: "Let me see.", content: "Forty-two." });
  mock.onMessage("break off", { content: "a".repeat(200) }, { truncateAfterChunks: 4, latency: 5 });
  mock.onMessage("too fast", { error: { message: "Slow down", type: "rate_limit_error" }, status: 429 });
  await mock.start();
});
afterAll(() => mock.stop());

describe.each(MODEL_APIS)("%s against aimock", (api) => {
  const send = (...messages) =>
    ask({ api, url: `${mock.url}/${api === "google" ? "v1beta" : "v1"}`, name: DEFAULT_MODELS[api].worker }, messages);

  test("calls go out and their results come back", async () => {
    const { blocks, finish } = await send(user("read both"));
    const calls = blocks.filter(({ type }) => type === "call");
    expect({ calls, finish }).toMatchObject({ calls: toolCalls, finish: "complete" });
    const results = calls.map(({ id }) => result(id, "ok"));
    const answer = await send(user("read both"), { role: "assistant", api, blocks }, ...results);
    expect(answer.blocks.at(-1)).toEqual({ type: "text", text: "Both are fine." });
  });

  test("reasoning is kept apart from text", async () => {
    expect((await send(user("think"))).blocks).toMatchObject([
      { type: "reasoning", text: "Let me see." },
      { type: "text", text: "Forty-two." },
    ]);
  });

  test.each(["break off", "too fast"])("%j is a passing failure", async (text) => {
    await expect(send(user(text))).rejects.toMatchObject({ transient: true });
  });
});
