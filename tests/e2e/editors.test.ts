/** `farhand acp`, driven by the protocol's own client. */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";
import { client, ndJsonStream } from "@agentclientprotocol/sdk";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { setPolicy } from "../support/approvals.ts";
import { PROGRAMS, until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { done, gate, plainRouter, requestsOf, start, untilFile } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";
import { makeWorld } from "../support/world.ts";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

let world;
let laptop;
let shop;
let router;
let worker;

beforeAll(async () => {
  world = await makeWorld({ script: (request) => (request.role === "router" ? router : worker)(request) });
  await world.startBrain();
  laptop = await world.addMachine("laptop", { pairArgs: ["--approvals", "brain"] });
  shop = join(laptop.workspace, "shop");
  const init = `git init -q shop; cd shop; printf 'one\\ntwo\\n' > a.txt; git add .
    git -c user.name=O -c user.email=o@example.invalid commit -qm 1`;
  execFileSync("sh", ["-ec", init], { cwd: laptop.workspace, env: laptop.env });
});
afterAll(() => world.close());
beforeEach(() => {
  world.model.requests.length = 0;
  [router, worker] = [plainRouter, () => done()];
});

const inTurn =
  (...replies) =>
  ({ turn }) =>
    replies[turn] ?? done();
const newestTask = async () => (await world.tasks()).at(-1);

async function startEditor({ env = {}, choose = () => new Promise(() => {}) } = {}) {
  const child = spawn(process.execPath, [PROGRAMS.farhand, "acp"], { env: { ...world.server.env, ...env } });
  const closed = once(child, "close");
  onTestFinished(() => child.kill() && closed);
  let complaints = "";
  child.stderr.on("data", (text) => (complaints += text));
  const updates = [];
  const { agent } = client()
    .onNotification("session/update", ({ params }) => void updates.push(params.update))
    .onRequest("session/request_permission", async ({ params }) => ({
      outcome: { outcome: "selected", optionId: (await choose(params)).optionId },
    }))
    .connect(ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  await agent.request("initialize", { protocolVersion: 1 });
  const ofKind = (kind) => updates.filter(({ sessionUpdate }) => sessionUpdate === kind);
  return {
    agent,
    updates,
    ofKind,
    text: (kind = "agent_message_chunk") =>
      ofKind(kind)
        .map(({ content }) => content.text)
        .join(""),
    /** Each tool call as it stands now. */
    calls: () =>
      ofKind("tool_call").map((call) =>
        Object.assign({}, ...updates.filter(({ toolCallId }) => toolCallId === call.toolCallId)),
      ),
    async open(cwd = shop) {
      const { sessionId } = await agent.request("session/new", { cwd, mcpServers: [] });
      const say = async (text, ...blocks) =>
        (await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }, ...blocks] })).stopReason;
      return { sessionId, say, cancel: () => agent.notify("session/cancel", { sessionId }) };
    },
    async close() {
      child.stdin.end();
      return { code: (await closed)[0], complaints };
    },
  };
}

test("a task gets the editor's folder and files, and its diff is a proposal until it is accepted", async () => {
  const plan = "- [x] Look\n- [ ] Change it";
  worker = inTurn(
    calls(["report", { status: "question", text: "Which word?", plan }]),
    calls(["edit", { path: "a.txt", old: "two", new: "zwei" }], ["start", { command: "echo '```'; exit 3" }]),
  );
  const editor = await startEditor();
  const { say } = await editor.open();
  const file = { type: "resource", resource: { uri: `${pathToFileURL(shop)}/a.txt#L1:2`, text: "unsaved words" } };
  expect(await say("translate", file, { type: "image", mimeType: "image/png", data: PNG })).toBe("end_turn");
  expect(editor.text()).toMatch(/On it\.\n\n.*Which word\?$/);
  expect(editor.ofKind("plan").at(-1).entries).toMatchObject([
    { content: "Look", status: "completed" },
    { content: "Change it", status: "pending" },
  ]);
  const [first] = requestsOf(world, "worker");
  expect(first.news).toContain("translate `a.txt#L1:2`");
  expect(first.news).toContain("> unsaved words");
  expect(JSON.stringify(first.body)).toContain(PNG);

  await say("The second.");
  const task = await newestTask();
  expect(task).toMatchObject({ folder: shop, state: "done" });
  await expect.poll(editor.calls).toMatchObject([
    { title: "Edit a.txt (in the task's copy)", kind: "other", status: "completed", content: [] },
    {
      kind: "execute",
      status: "failed",
      content: [{ content: { text: "````\n```\n````" } }, { content: { text: "Exit code 3." } }],
    },
    {
      title: "Proposed, not in your files: a.txt (changed)",
      kind: "other",
      content: [{ type: "diff", path: join(task.place.path, "a.txt"), oldText: "one\ntwo\n", newText: "one\nzwei\n" }],
    },
  ]);
  expect(editor.text("user_message_chunk")).toBe("");
  expect(editor.ofKind("available_commands_update")[0].availableCommands.map(({ name }) => name)).toContain("accept");

  const content = () => readFileSync(join(shop, "a.txt"), "utf8");
  await (await editor.open()).say("/accept");
  expect([editor.text(), content()]).toEqual([expect.stringContaining("No task of this conversation"), "one\ntwo\n"]);
  await say("/accept");
  expect(content()).toBe("one\nzwei\n");
  const { outcome } = (await newestTask()).changes;
  await say("/undo");
  expect(content()).toBe("one\ntwo\n");
  expect(editor.text().split(outcome)).toHaveLength(2);
  expect(await editor.close()).toEqual({ code: 0, complaints: "" });
});

test("the other commands work in a resumed conversation, and the brain learns the editor's time zone", async () => {
  const first = await startEditor({ env: { TZ: "Asia/Tokyo" } });
  const { sessionId, say: begin } = await first.open();
  worker = inTurn(calls(["write", { path: "b.txt", content: "new\n" }]));
  await begin("add b");
  expect((await world.get("/v1/time-zone")).timeZone).toBe("Asia/Tokyo");
  await first.close();

  const editor = await startEditor();
  await editor.agent.request("session/resume", { sessionId, cwd: shop, mcpServers: [] });
  const say = (text) => editor.agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
  const diffs = () => editor.calls().filter(({ title }) => title.includes("b.txt (added)"));
  await expect.poll(diffs).toHaveLength(1);
  await say("/diff");
  await expect.poll(diffs).toHaveLength(2);
  await say("/tasks");
  await expect.poll(editor.text).toContain('"add b": done, awaits your review');
  await say("/apply");
  expect(readFileSync(join(shop, "b.txt"), "utf8")).toBe("new\n");
  await say("/undo");
  await say("/discard");
  expect([(await newestTask()).changes.review, existsSync(join(shop, "b.txt"))]).toEqual(["discarded", false]);

  worker = inTurn(calls(["report", { status: "question", text: "Sure?" }]));
  await say("ask me");
  await say("/stop");
  expect(await newestTask()).toMatchObject({ title: "ask me", state: "cancelled" });
  expect(editor.text("user_message_chunk")).toBe("");
});

test("a message that the model leaves unanswered has failed", async () => {
  router = () => ({ text: "" });
  const { code, stdout } = await world.start(["ask", "Hello?", "--thread", "silent", "--wait", "--json"]).finished;
  expect([code, JSON.parse(stdout.trim().split("\n").at(-1)).outcome]).toEqual([2, "failed"]);
});

test("work outlives the editor and the brain, and a new editor finds it, with its output so far", async () => {
  const folder = join(laptop.workspace, "plain");
  mkdirSync(folder);
  worker = inTurn(start(`echo early; ${untilFile("go")}; echo late | tee made.txt`));
  const first = await startEditor();
  const { sessionId, say } = await first.open(folder);
  say("take your time").catch(() => {});
  await until(() => JSON.stringify(first.calls()[0]?.content)?.includes("early"));
  expect(await first.close()).toMatchObject({ code: 0 });

  const editor = await startEditor();
  const listed = { sessionId, cwd: folder, title: "take your time" };
  expect((await editor.agent.request("session/list", { cwd: folder })).sessions).toMatchObject([listed]);
  expect((await editor.agent.request("session/list", {})).sessions[0]).toMatchObject(listed);
  await editor.agent.request("session/load", { sessionId, cwd: folder, mcpServers: [] });
  await until(() => JSON.stringify(editor.calls()[0]?.content)?.includes("early"));
  expect([editor.text("user_message_chunk"), editor.text()]).toEqual(["take your time", "On it."]);

  const turn = editor.agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text: "Still there?" }] });
  worker = ({ transcript }) => (/^late$/m.test(transcript) ? done() : { text: "" });
  await until(() => requestsOf(world, "worker").some(({ news }) => news.includes("Still there?")));
  await world.killBrain();
  await expect.poll(editor.text).toContain("Can't reach the brain");
  writeFileSync(join(folder, "go"), "");
  await world.startBrain();
  expect(await turn).toEqual({ stopReason: "end_turn" });
  expect(editor.text().match(/Finished\./g)).toHaveLength(1);
  await expect.poll(editor.calls).toContainEqual(
    expect.objectContaining({
      title: "In your files: made.txt (added)",
      kind: "edit",
      content: [{ type: "diff", path: join(folder, "made.txt"), oldText: null, newText: "late\n" }],
    }),
  );
  expect(editor.calls()[0]).toMatchObject({
    status: "completed",
    content: [{ content: { text: "```\nearly\nlate\n```" } }],
  });
});

test("a reply streams, and a cancel stops a task even if the Router starts it afterwards", async () => {
  const [rest, late] = [gate(), gate()];
  const story = `Once upon a time ${"and then ".repeat(30)}the end.`;
  router = ({ news }) => (news.includes("story") ? { text: story, halfway: rest.opened } : { text: "" });
  const editor = await startEditor();
  const { say, cancel } = await editor.open();
  const told = say("a story");
  await until(() => editor.text().includes("Once upon"));
  rest.open();
  await told;
  expect(editor.text()).toBe(story);

  worker = inTurn(start(untilFile("never")));
  router = (request) => late.opened.then(() => plainRouter(request));
  const turn = say("run for ever");
  await until(() => requestsOf(world, "router").some(({ news }) => news.includes("run for ever")));
  await cancel();
  expect(await turn).toBe("cancelled");
  late.open();
  await expect.poll(newestTask).toMatchObject({ title: "run for ever", state: "cancelled" });
});

test.skipIf(!has("bubblewrap"))("an approval is put to the editor only if the machine allows that", async () => {
  const asked = [];
  const choose = (question) => {
    asked.push(question);
    return question.options.find(({ kind }) => kind === (asked.length === 1 ? "reject_once" : "allow_once"));
  };
  const editor = await startEditor({ choose });
  const { say, cancel } = await editor.open();
  const touch = (name) => start(`touch '${join(laptop.root, name)}'`, { profile: "full" });
  worker = inTurn(touch("unanswered"));
  const waiting = say("at the machine");
  await until(() => /On laptop, run `farhand-daemon approve \w+`/.test(editor.text()));
  await cancel();
  expect([await waiting, (await newestTask()).state, asked]).toEqual(["cancelled", "cancelled", []]);

  setPolicy(laptop, { brain_approves_unconfined: true });
  worker = inTurn(touch("denied"), touch("allowed"));
  expect(await say("from here")).toBe("end_turn");
  expect(asked.map(({ toolCall }) => /\| touch '.*\/(\w+)'/.exec(toolCall.content[0].content.text)[1])).toEqual([
    "denied",
    "allowed",
  ]);
  expect(["unanswered", "denied", "allowed"].filter((name) => existsSync(join(laptop.root, name)))).toEqual([
    "allowed",
  ]);
});

test("bad input gets JSON-RPC's error and harms nothing, and a missing brain or token gets advice", async () => {
  const request = (id, method, params) => JSON.stringify({ jsonrpc: "2.0", id, method, params });
  const lines = [
    request(7, "initialize", { protocolVersion: 99 }),
    "{oops",
    "[]",
    '{"id":1}',
    request(2, "session/prompt", { text: "x".repeat(49 * 2 ** 20) }),
    request(3, "no/such", {}),
    request(4, "session/new", { cwd: 7 }),
    request(5, "session/new", { cwd: "relative", mcpServers: [] }),
    request(6, "session/prompt", { sessionId: "none", prompt: [] }),
    request(8, "session/new", { cwd: shop, mcpServers: [] }),
  ];
  const acp = world.start(["acp"], { input: "open", env: { FARHAND_TOKEN: "wrong" } });
  acp.stdin.write(`${lines.join("\r\n")}\n`);
  await until(() => acp.stdout.split("\n").length > lines.length);
  acp.stdin.end();
  const { code, stdout } = await acp.finished;
  const answers = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect([
    code,
    ...answers.map(({ id, error, result }) => `${id} ${error?.code ?? result.protocolVersion}`).sort(),
  ]).toEqual([
    ...[0, "1 -32600", "2 -32600", "3 -32601", "4 -32602", "5 -32602", "6 -32002", "7 1", "8 -32000"],
    ...["null -32600", "null -32700"],
  ]);
  expect(answers.find(({ id }) => id === 8).error.message).toContain("farhand login");

  const editor = await startEditor();
  const { say } = await editor.open(laptop.root);
  const files = Array.from({ length: 11 }, (_, n) => ({ type: "resource", resource: { uri: `x:${n}`, text: "x" } }));
  for (const prompt of [[" "], ["x".repeat(100_001)], ["", ...files], ["", { type: "image", mimeType: "", data: "?" }]])
    await expect(say(...prompt)).rejects.toMatchObject({ code: -32602 });
  await expect(
    editor.agent.request("session/load", { sessionId: "none", cwd: shop, mcpServers: [] }),
  ).rejects.toMatchObject({ code: -32002 });
  router = () => ({ text: "Hello." });
  await say("/tmp is full");
  expect(editor.text()).toMatch(/is in no machine's workspace.*Hello\.$/);

  await world.killBrain();
  await expect(editor.open()).rejects.toThrow("Start one with `farhand up`");
});
