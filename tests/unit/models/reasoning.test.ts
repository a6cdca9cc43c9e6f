import { describe, expect, onTestFinished, test, vi } from "vitest";
import { MODEL_APIS } from "../../../brain/models/model.ts";
import { createModel } from "../../../brain/models/provider.ts";
import { startScriptedModel } from "../../support/scripted-model.ts";
import { ask, call, result, user } from "./asking.ts";
import { delta, messageEnd, messageStart, rawServer, sse } from "./raw-server.ts";

/** Through JSON, as the log stores it. */
const said = ({ api, blocks }) => JSON.parse(JSON.stringify({ role: "assistant", api, blocks }));
const serving = (...events) => rawServer((response) => response.end(sse(...events)));
const textOf = (blocks) => blocks.map(({ type, text }) => (type === "text" ? text : "")).join("");

async function thinker() {
  const server = await startScriptedModel(() => ({ reasoning: "Hm.", calls: [{ name: "read" }] }), { thinking: true });
  onTestFinished(server.close);
  return server;
}

describe.each([
  ["responses", "encrypted_content"],
  ["google", '"thoughtSignature"'],
  ["anthropic", '"signature"'],
])("%s's %s", (api, field) => {
  test("goes back to the model that made it, and to no other server", async () => {
    const [own, other] = [await thinker(), await thinker()];
    const reply = await ask({ api, url: own.url });
    const history = [user("a"), said(reply), result("call_1", "ok")];
    await ask({ api, url: own.url }, history);
    await ask({ api, url: other.url }, history);
    expect(JSON.stringify(own.requests[1].body)).toContain(field);
    expect(JSON.stringify(other.requests[0].body)).not.toContain(field);
  });
});

test("a Gemini model gets the stand-in signature for another model's call", async () => {
  const { url, requests } = await thinker();
  const reply = await ask({ api: "google", url, name: "gemini-3.5-flash" });
  await ask({ api: "google", url, name: "gemini-3.8-flash" }, [user("a"), said(reply), result("call_1", "ok")]);
  expect(requests[1].body.contents[1].parts).toMatchObject([{ thoughtSignature: "skip_thought_signature_validator" }]);
});

test("signatures that version 0.1 stored still go back", async () => {
  const claude = await serving(messageStart(), ...messageEnd);
  const thinking = { type: "reasoning", text: "Hm.", provider: { signature: "sig" } };
  await ask({ api: "anthropic", url: claude.url }, [
    user("a"),
    said({ api: "anthropic", blocks: [thinking, call("c")] }),
    result("c", "ok"),
  ]);
  expect(claude.bodies[0].messages[1].content[0]).toEqual({ type: "thinking", thinking: "Hm.", signature: "sig" });

  const chat = await serving(delta({ content: "Hi" }, "stop"));
  const provider = { google: { thought_signature: "sig" } };
  await ask({ api: "openai", url: chat.url }, [
    user("a"),
    said({ api: "openai", blocks: [{ ...call("c"), provider }] }),
    result("c", "ok"),
  ]);
  expect(chat.bodies[0].messages[2].tool_calls[0].extra_content).toEqual(provider);
});

test("Claude 5 is asked to show its thinking and to drop what a changed history invalidates, and Claude 4 is not", async () => {
  const { url, requests } = await thinker();
  for (const name of ["claude-sonnet-5-5", "claude-haiku-4-5", "claude-3-5-haiku-20241022"])
    await ask({ api: "anthropic", url, name });
  expect(requests.map(({ body }) => body.thinking)).toEqual([
    { type: "adaptive", display: "summarized", block_binding: { prefix_mismatch_behavior: "drop_block" } },
    undefined,
    undefined,
  ]);
  expect(requests[0].headers["anthropic-beta"]).toContain("thinking-binding-controls");
});

test("pings keep a call alive while Claude thinks", async () => {
  const { url } = await rawServer((response) => {
    response.write(
      sse(messageStart(), { type: "content_block_start", index: 0, content_block: { type: "thinking", thinking: "" } }),
    );
    let left = 25;
    const timer = setInterval(() => {
      response.write(left-- > 0 ? sse({ type: "ping" }) : sse({ type: "content_block_stop", index: 0 }, ...messageEnd));
    }, 100);
    response.on("close", () => clearInterval(timer));
  });
  expect(await ask({ api: "anthropic", url, idleMs: 1500 })).toMatchObject({ finish: "complete" });
});

describe("Responses", () => {
  const item = (stage, output_index, item) => ({ type: `response.output_item.${stage}`, output_index, item });
  const completed = { type: "response.completed", response: { usage: { input_tokens: 5, output_tokens: 7 } } };
  const answer = (added, middle, done) => [
    item("added", 1, { type: "message", id: added }),
    { type: "response.output_text.delta", output_index: 1, item_id: middle, delta: "Hi" },
    { type: "response.output_text.annotation.added", output_index: 1, annotation: { type: "url_citation" } },
    item("done", 1, { type: "message", id: done }),
  ];

  test("stores nothing, keeps one cache key for a window, and leaves optional arguments optional", async () => {
    const { url, requests } = await thinker();
    const settings = { api: "responses", url, name: "gpt-5.5" };
    await ask(settings, [user("a"), said(await ask(settings, [user("a")])), result("call_1", "ok")]);
    await ask(settings, [user("b")]);
    const [first, second, other] = requests.map(({ body }) => body);
    expect(first).toMatchObject({ store: false, include: ["reasoning.encrypted_content"], tools: [{ strict: false }] });
    expect(second.prompt_cache_key).toBe(first.prompt_cache_key);
    expect(other.prompt_cache_key).not.toBe(first.prompt_cache_key);
  });

  test("serves `openai` at OpenAI's own URL", async () => {
    const sent = [];
    vi.stubGlobal("fetch", async (url) => {
      sent.push(String(url));
      return new Response(sse(...answer("m", "m", "m"), completed), {
        headers: { "content-type": "text/event-stream" },
      });
    });
    onTestFinished(() => void vi.unstubAllGlobals());
    const model = createModel({ api: "openai", key: "key", name: "gpt-5.5", idleMs: 30_000 });
    const reply = await model({ prompt: "", tools: [], messages: [user("a")] }, new AbortController().signal);
    expect({ sent, api: reply.api }).toEqual({ sent: ["https://api.openai.com/v1/responses"], api: "responses" });
  });

  test("reasoning in plain text goes back as plain text", async () => {
    const { url, bodies } = await serving(
      item("added", 0, { type: "reasoning", id: "r" }),
      { type: "response.reasoning_text.delta", output_index: 0, item_id: "r", delta: "Hm." },
      item("done", 0, { type: "reasoning", id: "r" }),
      ...answer("m", "m", "m"),
      completed,
    );
    await ask({ api: "responses", url }, [user("a"), said(await ask({ api: "responses", url })), user("b")]);
    expect(bodies[1].input[2]).toEqual({
      type: "reasoning",
      id: "r",
      summary: [],
      content: [{ type: "reasoning_text", text: "Hm." }],
    });
  });

  test("an item whose id changes in every event stays one block", async () => {
    const reasoning = [
      item("added", 0, { type: "reasoning", id: "1" }),
      item("done", 0, { type: "reasoning", id: "2" }),
    ];
    const events = sse(...reasoning, ...answer("3", "4", "5"), completed);
    const { url } = await rawServer((response) => response.end(`${events}data: [DONE]\n\n`));
    expect((await ask({ api: "responses", url })).blocks).toMatchObject([{ type: "reasoning" }, { text: "Hi" }]);
  });
});

describe("OpenRouter", () => {
  const signed = { type: "reasoning.text", format: "anthropic-claude-v1", index: 0 };
  const encrypted = { type: "reasoning.encrypted", data: "opaque", index: 1 };
  const thoughts = ["One ", "two."].map((text) => delta({ reasoning: text, reasoning_details: [{ ...signed, text }] }));

  async function sentBack(events, name = "anthropic/claude-sonnet-5.5") {
    const { url, bodies } = await serving(...events, delta({ content: "Hi" }, "stop"));
    const reply = await ask({ api: "openrouter", url, name: "anthropic/claude-sonnet-5.5" });
    await ask({ api: "openrouter", url, name }, [user("a"), said(reply), user("b")]);
    return bodies[1].messages;
  }
  const whole = [...thoughts, delta({ reasoning_details: [{ ...signed, signature: "sig" }, encrypted] })];

  test("gets its reasoning details back joined, with Claude's cache marked", async () => {
    const messages = await sentBack(whole);
    expect(messages[2]).toEqual({
      role: "assistant",
      content: "Hi",
      reasoning_details: [{ ...signed, text: "One two.", signature: "sig" }, encrypted],
    });
    expect(messages.map(({ content }) => content[0].cache_control?.type)).toEqual([
      "ephemeral",
      "ephemeral",
      undefined,
      "ephemeral",
    ]);
  });

  test("gets no unsigned thinking, and no reasoning or cache mark for another model", async () => {
    expect((await sentBack(thoughts))[2].reasoning_details).toEqual([]);
    expect((await sentBack(whole, "openai/gpt-5.5")).slice(2)).toEqual([
      { role: "assistant", content: "Hi" },
      { role: "user", content: "b" },
    ]);
  });
});

describe("reasoning between tags", () => {
  async function streamed(text) {
    const { url, bodies } = await serving(...[...text].map((content) => delta({ content })), delta({}, "stop"));
    const model = createModel({ api: "openai", url, name: "some-model", idleMs: 30_000 });
    const shown = [];
    const request = { prompt: "", tools: [], messages: [user("a")] };
    const reply = await model(request, new AbortController().signal, (blocks) => shown.push(textOf(blocks)));
    return { url, bodies, reply, shown };
  }

  test.each([
    ["<think>A secret.</think>\n\nParis.", "Paris."],
    ["\n<think>\n</think>Paris.", "Paris."],
    ["<thinking>A secret.</thinking> Paris.", "Paris."],
    ["<think>A secret that never ends", ""],
    ["<think>Hm.</think>Write <think>x</think>.", "Write <think>x</think>."],
    ["Write <think>x</think>.", "Write <think>x</think>."],
    ["```\nx\n</think>\n```", "```\nx\n</think>\n```"],
    ["<think>A.</think>\n<think>B.</think>Paris.", "Paris."],
    ["<thought>A secret.</thought>Paris.", "Paris."],
    ["<reasoning>A secret.</reasoning>Paris.", "Paris."],
    ["[THINK]A secret.[/THINK]Paris.", "Paris."],
    ["[The docs](a) say so.", "[The docs](a) say so."],
    ["End it with </think> or `</think>`.", "End it with </think> or `</think>`."],
    ["<th>", "<th>"],
    ["<", "<"],
  ])("%j is the answer %j, also while it streams", async (text, answer) => {
    const { reply, shown } = await streamed(text);
    expect(textOf(reply.blocks)).toBe(answer);
    expect(shown.filter((text) => !answer.startsWith(text))).toEqual([]);
  });

  test.each([
    "A secret.\n</think>\n\nParis.",
    "A secret.</think>Paris.",
    "</think>Paris.",
    "Try\n```\nx\n```\nNo.\n</think>\nParis.",
  ])("may lack the opening tag, which the chat template wrote: %j", async (text) => {
    expect(textOf((await streamed(text)).reply.blocks)).toBe("Paris.");
  });

  test("goes back between them to the same model only", async () => {
    const { url, bodies, reply } = await streamed("<think>Hm.</think>Paris.");
    for (const name of ["some-model", "other"])
      await ask({ api: "openai", url, name }, [user("a"), said(reply), user("b")]);
    expect(bodies.slice(1).map(({ messages }) => messages[2].content)).toEqual([
      "<think>Hm.</think>\n\nParis.",
      "Paris.",
    ]);
  });

  test.each(MODEL_APIS)("is no part of an answer from %s", async (api) => {
    const { url, close } = await startScriptedModel(() => ({ text: "<think>Hm.</think>Paris." }));
    onTestFinished(close);
    expect(textOf((await ask({ api, url })).blocks)).toBe("Paris.");
  });
});
