import { Readable } from "node:stream";
import { describe, expect, test } from "vitest";
import { ask, result, user } from "./asking.ts";
import { delta, messageEnd, messageStart, rawServer, sse } from "./raw-server.ts";

const WIRES = {
  openai: {
    start: sse(delta({ role: "assistant" })),
    text: (content) => sse(delta({ content })),
    keepAlive: `: keep-alive\n\n${sse(delta({ content: "", tool_calls: [] }))}`,
    end: sse(delta({}, "stop")),
  },
  anthropic: {
    start: sse(messageStart(), { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } }),
    text: (text) => sse({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } }),
    keepAlive: sse({ type: "ping" }),
    end: sse({ type: "content_block_stop", index: 0 }, ...messageEnd),
  },
};

function every(ms, response, action) {
  const timer = setInterval(action, ms);
  response.on("close", () => clearInterval(timer));
}

function flood(response, text) {
  const endless = new Readable({ read: () => endless.push(text) });
  endless.pipe(response);
}

describe.each(Object.entries(WIRES))("%s", (api, wire) => {
  test.each([
    ["never answers", () => {}],
    ["goes silent", (response) => response.write(wire.start + wire.text("Hi"))],
    ["sends only keep-alives", (response) => every(20, response, () => response.write(wire.keepAlive))],
  ])("a server that %s is given up on", async (_, answer) => {
    const { url } = await rawServer(answer);
    await expect(ask({ api, url, idleMs: 300 })).rejects.toMatchObject({
      transient: true,
      message: expect.stringContaining("sent no content for 0.3 s"),
    });
  });

  test("a slow but steady stream finishes", async () => {
    const { url } = await rawServer((response) => {
      let left = 30;
      response.write(wire.start);
      every(100, response, () => (left-- > 0 ? response.write(wire.text("a")) : response.end(wire.end)));
    });
    expect(await ask({ api, url, idleMs: 2000 })).toMatchObject({ blocks: [{ text: "a".repeat(30) }] });
  });

  test.each([
    ["is empty", (response) => response.end()],
    ["is reset", (response) => response.write(wire.start + wire.text("Hi"), () => response.destroy())],
    ["holds a mangled event", (response) => response.end(`${wire.start}data: {oops\n\n${wire.end}`)],
  ])("a stream that %s is a passing failure", async (_, answer) => {
    const { url, host } = await rawServer(answer);
    await expect(ask({ api, url })).rejects.toMatchObject({ transient: true, message: expect.stringContaining(host) });
  });

  test.each([
    ["first", ""],
    ["later", wire.start + wire.text("Hi")],
  ])("an error that comes %s in a stream is a failure, even if a finish follows", async (_, before) => {
    const fail = async (type, message) => {
      const { url } = await rawServer((response) =>
        response.end(before + sse({ type: "error", error: { type, message } }) + wire.end),
      );
      return ask({ api, url }).catch((error) => error);
    };
    expect(await fail("overloaded_error", "Overloaded")).toMatchObject({
      transient: true,
      message: expect.stringContaining("reported an error: Overloaded."),
    });
    expect(await fail("billing_error", "Pay")).toMatchObject({ transient: false });
  });

  test.each([
    ["text", wire.text("a".repeat(50_000)), "2000000 characters"],
    ["comments", `: ${"a".repeat(50_000)}\n\n`, "64 MiB"],
  ])("endless %s can't fill the memory", async (_, text, limit) => {
    const { url } = await rawServer((response) => {
      response.write(wire.start);
      flood(response, text);
    });
    await expect(ask({ api, url })).rejects.toThrow(`more than ${limit}`);
  });
});

describe.each(["openai", "deepseek"])("each call that %s streams is yielded once, with", (api) => {
  const [A, B] = ['{"path":"a"}', '{"path":"b"}'];
  const piece = (index, id, name, text) => ({ index, id, function: { name, arguments: text } });
  const split = (index, id, text) => [
    piece(index, id, "read", ""),
    piece(index, undefined, undefined, text.slice(0, 4)),
    piece(index, undefined, undefined, text.slice(4)),
  ];
  const halves = (make) => [A, B].flatMap((text, n) => [make(n, text.slice(0, 4), 0), make(n, text.slice(4), 1)]);

  test.each([
    ["index 0 for whole calls", [piece(0, "a", "read", A), piece(0, "b", "read", B)]],
    ["index 0 for split calls", [...split(0, "a", A), ...split(0, "b", B)]],
    ["no index", [...split(undefined, "a", A), ...split(undefined, "b", B)]],
    ["no id", [...split(0, undefined, A), ...split(1, undefined, B)]],
    ["neither", [...split(undefined, undefined, A), ...split(undefined, undefined, B)]],
    ["one id for all", [...split(0, "a", A), ...split(1, "a", B)]],
    ["one id and one index for all", [...split(0, "a", A), ...split(0, "a", B)]],
    ["id and name on every fragment", halves((n, text) => piece(n, `id${n}`, "read", text))],
    ["a new id on every fragment", halves((n, text, half) => piece(n, `id${n}${half}`, half ? "" : "read", text))],
    ["a call sent again whole", [...split(0, "a", A), piece(0, "a", "read", A), piece(1, "b", "read", B)]],
    ["interleaved fragments", [0, 1, 2].flatMap((n) => [split(0, "a", A)[n], split(1, "b", B)[n]])],
  ])("%s", async (_, fragments) => {
    const events = fragments.map((fragment) => delta({ tool_calls: [fragment] }));
    const { url } = await rawServer((response) => response.end(sse(...events, delta({}, "stop"))));
    expect((await ask({ api, url })).blocks).toMatchObject([
      { name: "read", arguments: A },
      { name: "read", arguments: B },
    ]);
  });
});

const tokens = { prompt_tokens: 100, completion_tokens: 7 };
const chatWith = (usage) => [{ ...delta({ content: "Hi" }, "stop"), usage }];

test.each([
  ["deepseek", chatWith({ ...tokens, prompt_cache_hit_tokens: 80 })],
  ["openai", chatWith({ ...tokens, prompt_tokens_details: { cached_tokens: 80 } })],
  ["anthropic", [messageStart({ cache_read_input_tokens: 80, cache_creation_input_tokens: 15 }), ...messageEnd]],
])("%s's cache hits are counted as part of the input", async (api, events) => {
  const { url } = await rawServer((response) => response.end(sse(...events)));
  expect((await ask({ api, url })).usage).toEqual({
    input: 100,
    cached: 80,
    written: api === "anthropic" ? 15 : undefined,
    output: 7,
  });
});

test("usage that the server didn't give is unknown, not zero", async () => {
  const { url } = await rawServer((response) => response.end(sse(...chatWith(undefined))));
  expect((await ask({ api: "openai", url })).usage).toEqual({ input: null, cached: null, output: null });
});

test("a compatible server gets its reasoning and call signatures back as it sent them", async () => {
  const extra_content = { google: { thought_signature: "sig" } };
  const made = { id: "a", function: { name: "read", arguments: "{}" }, extra_content };
  const { url, bodies } = await rawServer((response) =>
    response.end(sse(delta({ reasoning: "Hm." }), delta({ tool_calls: [made] }, "tool_calls"))),
  );
  const { api, blocks } = await ask({ api: "openai", url });
  await ask({ api, url }, [user("a"), { role: "assistant", api, blocks }, result("a", "ok")]);
  expect(bodies[1].messages[2]).toEqual({
    role: "assistant",
    content: "",
    reasoning: "Hm.",
    tool_calls: [{ ...made, type: "function" }],
  });
});

test("Anthropic's redacted thinking goes back unaltered and in place", async () => {
  const redacted = { type: "redacted_thinking", data: "opaque" };
  const { url, bodies } = await rawServer((response) =>
    response.end(
      sse(
        messageStart(),
        { type: "content_block_start", index: 0, content_block: redacted },
        { type: "content_block_stop", index: 0 },
        { type: "content_block_start", index: 1, content_block: { type: "text", text: "" } },
        { type: "content_block_delta", index: 1, delta: { type: "text_delta", text: "Hi" } },
        { type: "content_block_stop", index: 1 },
        ...messageEnd,
      ),
    ),
  );
  const { api, blocks } = await ask({ api: "anthropic", url });
  await ask({ api, url }, [user("a"), { role: "assistant", api, blocks }, user("b")]);
  expect(bodies[1].messages[1].content).toEqual([redacted, { type: "text", text: "Hi" }]);
});
