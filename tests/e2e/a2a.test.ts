import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GetTaskRequest, ListTasksRequest, SendMessageRequest, StreamResponse, Task } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import { afterAll, beforeAll, expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { done, gate, heardBy, start, untilFile } from "../support/scripts.ts";
import { calls, startWorld } from "../support/test-world.ts";
import { makeWorld, TOKEN } from "../support/world.ts";

let world;
let laptop;
const slowRouter = gate();

/** A message `Work: NAME` gets a Worker that gives these replies in turn. */
const WORKERS = {
  ask: [
    () => calls(["report", { status: "question", text: "Which colour?" }]),
    ({ news }) => done(`Chose: ${news}`),
    ({ news }) => done(`Now: ${news}`),
  ],
  fail: [() => calls(["report", { status: "failed", text: "No /srv/private." }])],
  sleep: [() => start("sleep 600")],
  approval: [() => start("true", { profile: "full" })],
  copy: [
    ({ transcript }) => start(`cat '${/at: (.+in\.bin)/.exec(transcript)[1]}' > out.bin`),
    () => calls(["use", { tool: "send", args: { path: "out.bin" } }]),
    () => done("Copied."),
  ],
  count: [() => start(`echo run >> runs; ${untilFile("go")}`), () => done("Counted.")],
};

async function script(request) {
  if (request.role === "worker") return WORKERS[/Work: (\w+)/.exec(request.transcript)[1]][request.turn](request);
  const heard = heardBy(request).at(-1);
  if (!heard || heard.kind === "Task") return { text: "" };
  if (heard.text.includes("slowly")) await slowRouter.opened;
  if (!heard.text.startsWith("Work:")) return { text: `Heard: ${heard.text.split("\n")[0]}` };
  const folder = heard.text.includes("count") ? laptop.workspace : undefined;
  return calls(["delegate", { title: "Work", brief: heard.text, folder }], ["reply", { text: "On it." }]);
}

beforeAll(async () => {
  world = await makeWorld({ script, toml: "[sources.a2a]\n" });
  await world.startBrain();
  laptop = await world.addMachine();
});
afterAll(() => world.close());

const tokenFor = async (scope) => (await world.post("/v1/tokens", { name: randomUUID(), scope })).token;
const messageOf = (text, fields) => ({ messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }], ...fields });
const answerOf = (task) => task.artifacts.find(({ name }) => name === "answer").parts[0].text;

/** The protocol's own client. Its answers are turned back into JSON. */
async function clientFor(scope = "outsider") {
  const token = await tokenFor(scope);
  const fetchImpl = (url, init) =>
    fetch(url, { ...init, headers: { ...init.headers, authorization: `Bearer ${token}` } });
  const factory = new ClientFactory({ transports: [new JsonRpcTransportFactory({ fetchImpl })] });
  const sdk = await factory.createFromUrl(world.url);
  const request = (text, fields, configuration) =>
    SendMessageRequest.fromJSON({ message: messageOf(text, fields), configuration });
  return {
    ...{ sdk, token },
    send: async (text, fields) => Task.toJSON(await sdk.sendMessage(request(text, fields))),
    begin: async (text, fields) =>
      Task.toJSON(await sdk.sendMessage(request(text, fields, { returnImmediately: true }))),
    stream: (text, fields) => sdk.sendMessageStream(request(text, fields)),
    get: async (id) => Task.toJSON(await sdk.getTask(GetTaskRequest.fromJSON({ id }))),
    list: (fields = {}) => sdk.listTasks(ListTasksRequest.fromJSON(fields)),
  };
}

async function collect(stream) {
  const events = [];
  for await (const event of stream) events.push(StreamResponse.toJSON(event));
  return events;
}

async function post(body, headers = {}) {
  const response = await fetch(`${world.url}/a2a`, {
    method: "POST",
    headers: { authorization: `Bearer ${TOKEN}`, "a2a-version": "1.0", ...headers },
    body: typeof body === "string" ? body : JSON.stringify({ jsonrpc: "2.0", id: 7, ...body }),
  });
  return { status: response.status, ...(await response.json()) };
}
const sending = (fields, more) => ({ method: "SendMessage", params: { message: messageOf("Hi", fields), ...more } });
const workOf = async ({ id }) => (await world.tasks()).find(({ thread }) => thread.endsWith(id));

test("a message is taken once, with its token's trust, and only that token sees its task", async () => {
  const [mine, theirs, full] = await Promise.all([clientFor(), clientFor(), clientFor("full")]);
  const ids = { messageId: "same", contextId: "ours" };
  const task = await mine.send("Knock", ids);
  expect([task.status.state, answerOf(task)]).toEqual(["TASK_STATE_COMPLETED", "Heard: Knock"]);
  expect(await mine.send("Knock", ids)).toEqual(task);
  await expect(mine.send("Other words", ids)).rejects.toThrow("different message");
  await expect(mine.send("More", { taskId: task.id })).rejects.toThrow("has ended");
  const next = await mine.send("Again", { contextId: "ours" });
  expect(next.history.map(({ parts }) => parts[0].text)).toEqual(["Again", "Heard: Again"]);
  expect(await mine.get(task.id)).toEqual(task);

  const page = await mine.list({ pageSize: 1 });
  const rest = await mine.list({ pageSize: 1, pageToken: page.nextPageToken });
  expect([page.totalSize, page.tasks[0].id, rest.tasks[0].id, rest.nextPageToken]).toEqual([2, next.id, task.id, ""]);
  for (const other of [theirs, full]) {
    await expect(other.get(task.id)).rejects.toThrow("no task");
    await expect(other.sdk.cancelTask({ id: task.id })).rejects.toThrow("no task");
    await expect(other.send("Hi", { taskId: task.id })).rejects.toThrow("no task");
    expect((await other.list({ contextId: "ours" })).tasks).toEqual([]);
    expect((await other.send("Knock", ids)).history).toHaveLength(2);
  }
  const knocks = (await world.get("/v1/triggers")).items.filter(({ text }) => text === "Knock");
  expect(knocks.map(({ trust }) => trust).sort()).toEqual(["outsider", "outsider", "owner"]);
});

test("a Worker's question ends a stream, and a subscriber sees the answered task through", async () => {
  const client = await clientFor();
  const events = await collect(client.stream("Work: ask"));
  const { id } = events[0].task;
  const asking = await client.get(id);
  expect(asking.status.state).toBe("TASK_STATE_INPUT_REQUIRED");
  expect(asking.status.message.parts[0].text).toContain("Which colour?");

  const later = client.sdk.resubscribeTask({ id });
  expect((await later.next()).value.payload.value.id).toBe(id);
  expect(answerOf(await client.send("Blue", { taskId: id }))).toMatch(/Chose: .*Blue/s);
  const [artifact, last] = (await collect(later)).slice(-2);
  expect(artifact.artifactUpdate.artifact.parts[0].text).toContain("Chose");
  expect(last.statusUpdate.status.state).toBe("TASK_STATE_COMPLETED");

  // The context's next task goes to the same Worker, though its empty folder has been removed.
  const removed = async () =>
    (await world.get("/v1/jobs")).items.some(({ kind, state }) => kind === "discard" && state === "exited");
  await until(removed);
  expect(answerOf(await client.send("Red", { contextId: asking.contextId }))).toMatch(/Now: .*Red/s);
});

test("files go both ways, and a failure's cause is kept from an outsider", async () => {
  const [client, other] = await Promise.all([clientFor(), clientFor()]);
  const raw = Buffer.from([0, 255, 1, 254]).toString("base64");
  const [copied, failed] = await Promise.all([
    client.send("", { parts: [{ text: "Work: copy" }, { raw, filename: "in.bin" }] }),
    other.send("Work: fail"),
  ]);
  const { artifactId, parts } = copied.artifacts.find(({ name }) => name === "out.bin");
  expect([parts[0].raw, answerOf(copied)]).toEqual([raw, expect.not.stringContaining("On it")]);
  const download = ({ token }) =>
    world.request("GET", `/a2a/tasks/${copied.id}/files/${artifactId}`, undefined, {
      authorization: `Bearer ${token}`,
    });
  expect([(await download(client)).status, (await download(other)).status]).toEqual([200, 404]);
  expect(failed.status.state).toBe("TASK_STATE_FAILED");
  expect(JSON.stringify(failed)).not.toContain("/srv/private");
});

test("cancelling stops the work, also if the Router is still thinking", async () => {
  const client = await clientFor();
  const running = await client.begin("Work: sleep");
  await until(async () => (await workOf(running))?.state === "working");
  await client.sdk.cancelTask({ id: running.id });
  expect((await workOf(running)).state).toBe("cancelled");

  const early = await client.begin("Work: sleep, slowly");
  await until(() => world.model.requests.some(({ news }) => news.includes("slowly")));
  await client.sdk.cancelTask({ id: early.id });
  slowRouter.open();
  await until(() => world.model.requests.some(({ news }) => news.includes("has cancelled it")));
  expect([await workOf(early), (await client.get(early.id)).status.state]).toEqual([undefined, "TASK_STATE_CANCELED"]);
});

test("an approval is never the caller's, even with a full token", async () => {
  const client = await clientFor("full");
  const { id } = await client.begin("Work: approval");
  await until(async () => (await workOf({ id }))?.awaitsApproval);
  const { status } = await client.get(id);
  expect([status.state, status.message.parts[0].text]).toEqual([
    "TASK_STATE_WORKING",
    expect.stringContaining("owner"),
  ]);
  const [approval] = (await world.get("/v1/approvals")).items;
  await expect(client.send(`approve ${approval.id}`, { taskId: id })).rejects.toThrow("aren't taken over A2A");
  await client.sdk.cancelTask({ id });
});

test("bad requests get the protocol's own errors, and store nothing", async () => {
  const stored = async () => (await world.get("/v1/triggers")).items.length;
  const before = await stored();
  const deep = JSON.stringify({ jsonrpc: "2.0", id: 7, ...sending({ parts: [{ data: "HERE" }] }) });
  const cases = [
    [401, -32000, sending(), { authorization: "" }],
    [403, -32000, sending(), { authorization: `Bearer ${await tokenFor("read")}` }],
    [200, -32700, "{"],
    [200, -32700, `[${"{},".repeat(300_000)}0]`],
    [200, -32600, "[]"],
    [200, -32600, { ...sending(), jsonrpc: "1.0" }],
    [413, -32600, " ".repeat(41 * 2 ** 20)],
    [200, -32601, { method: "message/send" }],
    [200, -32009, sending(), { "a2a-version": "0.3" }],
    [200, -32602, { method: "SendMessage" }],
    [200, -32602, sending({ parts: [] })],
    [200, -32602, sending({ parts: [{}] })],
    [200, -32602, sending({ parts: [{ raw: "not base64!" }] })],
    [200, -32602, sending({ parts: [{ text: "x".repeat(100_001) }] })],
    [200, -32602, deep.replace('"HERE"', "[".repeat(1e5) + "]".repeat(1e5))],
    [200, -32602, { method: "ListTasks", params: { pageToken: "nonsense" } }],
    [200, -32005, sending({ parts: [{ url: `${world.url}/healthz` }] })],
    [200, -32003, sending({}, { configuration: { taskPushNotificationConfig: { url: world.url } } })],
    [200, -32001, { method: "SubscribeToTask", params: { id: "none" } }],
    [200, -32004, { method: "GetExtendedAgentCard" }],
  ];
  const answers = [];
  for (const [, , body, headers] of cases) answers.push(await post(body, headers));
  expect(answers.map(({ status, error }) => [status, error?.code])).toEqual(cases.map((one) => one.slice(0, 2)));
  expect(await stored()).toBe(before);
});

test("one Farhand hands another a task, which runs once though each is killed midway", async () => {
  const asker = await startWorld({
    toml: `[agents.lab]\nurl = "${world.url}"\ntoken_env = "LAB_TOKEN"\n`,
    env: { LAB_TOKEN: await tokenFor("full") },
    script(request) {
      if (heardBy(request).at(-1)?.kind !== "Message") return { text: "" };
      return calls(["hand_off", { agent: "lab", title: "Count", brief: "Work: count" }], ["reply", { text: "Asked." }]);
    },
  });
  expect((await asker.request("GET", "/.well-known/agent-card.json")).status).toBe(404);
  const asked = await asker.say("Have the lab count.");
  const runs = join(laptop.workspace, "runs");
  await until(() => existsSync(runs));
  await Promise.all([asker.killBrain(), world.killBrain()]);
  writeFileSync(join(laptop.workspace, "go"), "");
  await Promise.all([asker.startBrain(), world.startBrain()]);

  expect(await asker.outcome(asked)).toBe("settled");
  expect(await asker.replies()).toEqual(["Asked.", expect.stringMatching(/with lab\) is done:.*Counted\./s)]);
  expect(readFileSync(runs, "utf8")).toBe("run\n");
  expect((await world.tasks()).filter(({ brief }) => brief === "Work: count")).toHaveLength(1);
  expect(asker.model.requests).toHaveLength(2);
});
