import { describe, expect, onTestFinished, test, vi } from "vitest";
import { MODEL_APIS } from "../../../brain/models/model.ts";
import { startScriptedModel } from "../../support/scripted-model.ts";
import { ask, call, result, TOOLS, user } from "./asking.ts";

async function scripted(script, options?) {
  const server = await startScriptedModel(script, options);
  onTestFinished(server.close);
  return server;
}

const said = ({ api, blocks }) => ({ role: "assistant", api, blocks });
const calls = ({ blocks }) => blocks.filter(({ type }) => type === "call");

describe.each(MODEL_APIS)("%s", (api) => {
  test("a reply keeps its blocks in order, with its finish reason and usage", async () => {
    const text = "Let me look at both files, é and 🙂 included, before I answer.";
    const { url, requests } = await scripted(() => ({
      reasoning: "Two files.",
      text,
      calls: [
        { name: "read", args: { path: "a" } },
        { name: "read", args: '{"path": oops' },
      ],
    }));
    expect(await ask({ api, url })).toMatchObject({
      api,
      model: "some-model",
      blocks: [
        { type: "reasoning", text: "Two files." },
        { type: "text", text },
        { type: "call", id: "call_1", name: "read", arguments: '{"path":"a"}' },
        { type: "call", id: "call_2", name: "read", arguments: api === "google" ? "{}" : '{"path": oops' },
      ],
      finish: "complete",
      finishReason: { anthropic: "tool_use", responses: "tool-calls", google: "STOP" }[api] ?? "tool_calls",
      usage: { input: expect.any(Number), output: expect.any(Number) },
    });
    expect(requests).toMatchObject([{ role: "worker", prompt: "Be brief.", tools: ["read"], turn: 0, news: "Hello" }]);
  });

  test.each(MODEL_APIS)("a history of thinking, bad calls and empty replies is accepted by %s", async (next) => {
    const replies = [
      { calls: [{ name: "read", args: { path: "a" } }] },
      { reasoning: "Hm.", calls: [{ name: "no such.tool", args: "{oops", id: "functions.read:0" }] },
      { reasoning: "Again.", text: " \n", calls: [{ name: "read", args: "[1]" }] },
      { reasoning: "Cut while thi", finish: "length" },
      {},
      { text: "Done." },
    ];
    const first = await scripted(() => replies[first.requests.length - 1], { thinking: true });
    const messages = [user("Hello")];
    for (const _ of replies) {
      const reply = JSON.parse(JSON.stringify(await ask({ api, url: first.url }, messages)));
      messages.push(said(reply), ...calls(reply).map(({ id }) => result(id, "")), user("Go on \ud83d"));
    }
    const second = await scripted(() => ({ text: "Fine." }), { thinking: next !== "openai" && next !== "openrouter" });
    await ask({ api: next, url: second.url }, messages);
    expect([...first.rejected, ...second.rejected]).toEqual([]);
    expect(second.requests[0].news).toBe("Go on \ufffd");
  });

  test.each([
    ["length", "length"],
    ["content_filter", "filtered"],
  ])("a reply that ends with %s is not complete", async (reason, finish) => {
    const { url } = await scripted(() => ({ calls: [{ name: "read", args: '{"pa' }], finish: reason }));
    expect(await ask({ api, url })).toMatchObject({ finish, blocks: [{ name: "read" }] });
  });

  test.each([{ cut: true }, { finish: "insufficient_system_resource" }, { finish: "pause_turn" }])(
    "a whole call followed by %o is a failure",
    async (ending) => {
      const { url } = await scripted(() => ({ calls: [{ name: "read", args: { path: "a" } }], ...ending }));
      await expect(ask({ api, url })).rejects.toMatchObject({ transient: true });
    },
  );

  test("aborting rejects with the caller's reason and hangs up", async () => {
    const stop = new AbortController();
    const reason = new Error("stopped");
    const { url, requests } = await scripted(() => new Promise(() => stop.abort(reason)));
    await expect(ask({ api, url }, undefined, stop.signal)).rejects.toBe(reason);
    await expect.poll(() => requests[0].signal.aborted).toBe(true);
  });

  test("only the configured key is sent, never one from the environment", async () => {
    onTestFinished(() => void vi.unstubAllEnvs());
    for (const name of [
      "OPENAI_API_KEY",
      "DEEPSEEK_API_KEY",
      "ANTHROPIC_API_KEY",
      "ANTHROPIC_AUTH_TOKEN",
      "GOOGLE_GENERATIVE_AI_API_KEY",
    ]) {
      vi.stubEnv(name, "ambient");
    }
    const { url, requests } = await scripted(() => ({ text: "Hi" }));
    await ask({ api, url });
    await ask({ api, url, key: "configured\n" });
    expect(JSON.stringify(requests[0].headers)).not.toContain("ambient");
    expect(JSON.stringify(requests[1].headers)).toContain('configured"');
  });

  test("a limit on output is passed on", async () => {
    const { url, requests } = await scripted(() => ({ text: "Hi" }));
    await ask({ api, url, maxOutputTokens: 123 });
    const { max_tokens, max_output_tokens, generationConfig } = requests[0].body;
    expect(max_tokens ?? max_output_tokens ?? generationConfig.maxOutputTokens).toBe(123);
  });
});

test("DeepSeek gets reasoning and content as strings on every turn, whatever the model's name", async () => {
  const { url, requests } = await scripted(() => ({ text: "Hi" }));
  await ask({ api: "deepseek", url }, [user("a"), said({ api: "deepseek", blocks: [call("c")] }), result("c", "ok")]);
  expect(requests[0].body.messages[2]).toMatchObject({ content: "", reasoning_content: "" });
});

test("a compatible server that sent no reasoning is sent none, even after another server's", async () => {
  const thinker = await scripted(() => ({ reasoning: "Hm.", text: "Hi" }));
  const plain = await scripted(() => ({ text: "Hi" }));
  const reply = await ask({ api: "openai", url: thinker.url });
  await ask({ api: "openai", url: plain.url, name: "other" }, [user("a"), said(reply), user("b")]);
  expect(plain.requests[0].body.messages[2]).toEqual({ role: "assistant", content: "Hi" });
});

test.each(["", "/", "/v1", "/v1/"])("Anthropic's URL may end in %j", async (end) => {
  const { url } = await scripted(() => ({ text: "Hi" }));
  expect(await ask({ api: "anthropic", url: url.replace("/v1", end) })).toMatchObject({ finish: "complete" });
});

test("Anthropic's cache is marked at the prompt and at the ends of this request and the last", async () => {
  const { url, requests } = await scripted(() => ({ text: "Hi" }));
  const turn = (id) => [said({ api: "anthropic", blocks: [call(id)] }), result(id, "ok")];
  await ask({ api: "anthropic", url }, [user("a"), ...turn("b"), ...turn("c")]);
  const { system, messages, tools } = requests[0].body;
  expect(system[0].cache_control).toEqual({ type: "ephemeral" });
  expect(messages.map(({ content }) => !!content.at(-1).cache_control)).toEqual([false, false, true, false, true]);
  expect(tools[0].input_schema).toEqual(TOOLS[0].parameters);
});

describe.each(["deepseek", "anthropic"])("the scripted server, spoken to as %s,", (api) => {
  const calling = (id) => said({ api, blocks: [call(id)] });
  test.each([
    ["has no result directly after it", [calling("a"), user("b"), calling("c"), result("c", "ok")]],
    ["answers no open call", [calling("a"), result("a", "ok"), result("b", "ok")]],
    ["is used twice", [calling("a"), result("a", "ok"), calling("a"), result("a", "ok")]],
    ["the last message is from the assistant", [said({ api, blocks: [{ type: "text", text: "Hi" }] })]],
  ])("rejects a history with: %s", async (reason, messages) => {
    const { url, rejected, requests } = await scripted(() => ({ text: "Hi" }));
    await expect(ask({ api, url }, [user("Hello"), ...messages])).rejects.toThrow("HTTP 400");
    expect({ rejected, requests }).toEqual({ rejected: [expect.stringContaining(reason)], requests: [] });
  });

  test("rejects reasoning that was changed or left out", async () => {
    const { url, rejected } = await scripted(() => ({ reasoning: "Hm.", calls: [{ name: "read" }] }), {
      thinking: true,
    });
    const [reasoning, made] = (await ask({ api, url })).blocks;
    for (const blocks of [[{ ...reasoning, text: "Ha." }, made], [made]]) {
      await expect(ask({ api, url }, [user("a"), said({ api, blocks }), result(made.id, "ok")])).rejects.toThrow("400");
    }
    expect(rejected).toHaveLength(2);
  });
});
