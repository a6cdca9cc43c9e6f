import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { z } from "zod";
import { startGatedJob } from "../support/gated-job.ts";
import { withSchemasInline } from "../support/openapi.ts";
import { until } from "../support/programs.ts";
import { calls } from "../support/test-world.ts";
import { makeWorld, TOKEN } from "../support/world.ts";

let world;
let laptop;
let document;

const PROBES = ["get /healthz", "get /readyz", "get /livez"];

function script({ role, news }) {
  if (role === "worker") return calls(["report", { status: "question", text: "Which one?" }]);
  return news.includes("please delegate")
    ? calls(["delegate", { title: "Ask", brief: "Ask.", machine: "laptop" }])
    : { text: "Noted." };
}

beforeAll(async () => {
  world = await makeWorld({ script });
  await world.startBrain();
  laptop = await world.addMachine();
  document = withSchemasInline(await world.get("/v1/openapi.json"));
});
afterAll(() => world.close());

const operations = () =>
  Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method} ${path}`),
  );
const error = (status, cause) => ({
  status,
  body: { error: { code: expect.any(String), message: expect.stringMatching(cause) } },
});
const schemaOf = (response) => z.fromJSONSchema(response.content["application/json"].schema);

async function raw(method, path, body, headers = {}) {
  const sent = request(world.url + path, {
    method,
    agent: false,
    headers: { authorization: `Bearer ${TOKEN}`, ...headers },
  });
  const [response] = await once(sent.end(body), "response");
  return { status: response.statusCode, body: JSON.parse(await text(response)) };
}

function openFeed(query = "", token = TOKEN) {
  const socket = new WebSocket(`${world.url}/v1/feed${query}`, { headers: { authorization: `Bearer ${token}` } });
  const feed = { entries: [], failure: undefined };
  socket.on("message", (data) => feed.entries.push(JSON.parse(String(data))));
  socket.on("error", ({ message }) => (feed.failure = message));
  onTestFinished(() => socket.terminate());
  return feed;
}

test("OpenAPI lists every route, and each one's real answer fits it", async () => {
  const tried = [...PROBES, "get /metrics", "get /v1/feed", "get /v1/link", "get /v1/jobs/{id}/output"];
  async function call(operation, parameter, body, query = "") {
    const [method, path] = operation.split(" ");
    const { status, body: answer } = await world.request(
      method.toUpperCase(),
      path.replace(/{\w+}/, parameter) + query,
      body,
    );
    expect(status, operation).toBeLessThan(300);
    expect(schemaOf(document.paths[path][method].responses[status]).safeParse(answer).error, operation).toBeUndefined();
    tried.push(operation);
    return answer;
  }

  await call("post /v1/invites", "", {});
  await call("post /v1/tokens", "", { name: "spare" });
  await call("get /v1/tokens");
  await call("delete /v1/tokens/{name}", "spare");
  await world.addMachine("spare", { run: false });
  await call("get /v1/machines");
  await call("delete /v1/machines/{name}", "spare");
  const job = await call("post /v1/jobs", "", { machine: "laptop", command: "cat", input: true });
  await until(async () => (await call("get /v1/jobs/{id}", job.id)).state === "running");
  await call("post /v1/jobs/{id}/input", job.id, { text: "hello" });
  await call("post /v1/jobs/{id}/resize", job.id, { columns: 80, rows: 24 });
  await call("post /v1/jobs/{id}/stop", job.id);
  await call("get /v1/files");
  await call("get /v1/ids", "", undefined, "?set=job");
  await call("post /v1/attachments", "", { name: "a.txt", data: "YQ==" });
  await call("get /v1/jobs");
  const message = await call("post /v1/messages", "", { text: "please delegate" });
  await call("get /v1/messages/{id}", message.id);
  const task = await until(async () => (await call("get /v1/tasks")).items[0]);
  await call("get /v1/tasks/{id}", task.id);
  await call("post /v1/tasks/{id}/steer", task.id, { text: "The first." });
  expect(await call("post /v1/tasks/{id}/stop", task.id)).toMatchObject({ state: "cancelled" });
  await call("get /v1/threads");
  await call("get /v1/threads/{thread}/messages", "main");
  const { id: note } = await call("post /v1/notes", "", { text: "A note." });
  await call("post /v1/notes/{id}", note, {});
  for (const path of ["notes", "sessions", "usage", "calls"]) await call(`get /v1/${path}`);
  await call("delete /v1/notes/{id}", note);
  for (const path of ["search", "events"]) await call(`get /v1/${path}`, "", undefined, "?q=please");
  for (const part of ["", "/outline", "/replay", "/diagnosis"]) await call(`get /v1/sessions/{id}${part}`, "router");
  const { seq: step } = (await call("get /v1/sessions/{id}/events", "router")).items.find(
    ({ kind }) => kind === "reply",
  );
  await call("get /v1/sessions/{id}/request", "router", undefined, `?step=${step}`);
  await call("post /v1/sessions/{id}/fork", "router", { step });
  await call("post /v1/sessions/{id}/probe", "router", {});
  for (const path of ["triggers", "sources", "watchdog", "incidents", "proposals", "model"])
    await call(`get /v1/${path}`);
  for (const path of ["triggers/trial", "sources/check", "sign-in-links", "sign-out"])
    await call(`post /v1/${path}`, "", {});
  await call("post /v1/usage/renew", "", {});

  expect(operations()).toEqual(expect.arrayContaining(tried));
  const feed = openFeed("?after=0");
  await until(() => feed.entries.some(({ state }) => state === "cancelled"));
  const entrySchema = schemaOf(document.paths["/v1/feed"].get.responses[101]);
  expect(feed.entries.filter((entry) => !entrySchema.safeParse(entry).success)).toEqual([]);
});

test("every route but the probes refuses a missing or wrong token", async () => {
  for (const operation of operations()) {
    const [method, path] = operation.split(" ");
    for (const authorization of ["", "Bearer wrong", TOKEN]) {
      const answer = await raw(method, path, undefined, { authorization });
      expect(answer, operation).toMatchObject(PROBES.includes(operation) ? { status: 200 } : error(401, /token/));
    }
  }
  const feed = openFeed("", "wrong");
  expect(await until(() => feed.failure)).toContain("401");
});

test.each([
  ["POST", "/v1/messages", '{"text": ', 400, /not JSON/],
  ["POST", "/v1/messages", "null", 400, /expected object/],
  ["POST", "/v1/messages", '{"text": " "}', 400, /body.text: must not be blank/],
  ["POST", "/v1/messages", '{"text": "a", "thred": "b"}', 400, /thred/],
  ["POST", "/v1/jobs", '{"machine": "laptop"}', 400, /body.command/],
  ["POST", "/v1/jobs", '{"machine": "laptop", "command": "a\\u0000"}', 400, /NUL/],
  ["POST", "/v1/jobs", '{"machine": "lapdog", "command": "true"}', 404, /"lapdog". Paired: laptop/],
  ["GET", "/v1/jobs?limit=0", undefined, 400, /query.limit/],
  ["GET", "/v1/jobs/x?wait=soon", undefined, 400, /query.wait/],
  ["GET", "/v1/jobs/%00%ff/output", undefined, 404, /no job/],
  ["POST", "/v1/jobs/x/stop", undefined, 404, /no job "x"/],
  ["POST", "/v1/tasks/x/stop", undefined, 404, /no task/],
  ["DELETE", "/v1/machines/x", undefined, 404, /no machine/],
  ["GET", "/v1/nothing", undefined, 404, /no route/],
  ["PUT", "/v1/notes/x", undefined, 405, /takes POST, DELETE, and not PUT/],
  ["GET", "/v1/feed", undefined, 400, /is a WebSocket/],
])("%s %s with %s is answered %d and its cause", async (method, path, body, status, cause) => {
  expect(await raw(method, path, body)).toMatchObject(error(status, cause));
});

test.each([{}, { "transfer-encoding": "chunked" }])("a body over the limit is told the limit (%j)", async (headers) => {
  const body = JSON.stringify({ text: "x".repeat(8 * 1024 * 1024) });
  expect(await raw("POST", "/v1/messages", body, headers)).toMatchObject(error(413, /at most 1048576 bytes/));
});

test.each([
  [
    "an address over the limit",
    `GET /v1/jobs?after=${"x".repeat(1_000_000)} HTTP/1.1\r\nHost: localhost`,
    431,
    /at most/,
  ],
  ["what isn't HTTP", "HELLO", 400, /not valid HTTP/],
  ["a Host that isn't one", "GET /v1/jobs HTTP/1.1\r\nHost: a b\r\nConnection: close", 400, /Host/],
])("%s gets the API's own error", async (_what, head, status, cause) => {
  const socket = connect(world.ports.http, "127.0.0.1");
  socket.write(`${head}\r\n\r\n`);
  const answer = await text(socket);
  expect({ status: Number(answer.split(" ")[1]), body: JSON.parse(/{.*}/.exec(answer)[0]) }).toMatchObject(
    error(status, cause),
  );
  expect(await raw("GET", "/healthz")).toMatchObject({ status: 200 });
});

test("the longest list of paths fits in a request, and a key over the limit is refused by every route", async () => {
  expect(await raw("POST", `/v1/tasks/x/undo?paths=${encodeURIComponent("文".repeat(10_000))}`)).toMatchObject(
    error(404, /no task/),
  );
  expect(await raw("POST", "/v1/sources/check", "{}", { "idempotency-key": "k".repeat(256) })).toMatchObject(
    error(400, /at most 255/),
  );
});

test("OpenAPI names its operations and schemas, in a form that other languages' generators take", async () => {
  const { paths, components } = await world.get("/v1/openapi.json");
  const ids = Object.values(paths).flatMap((methods) => Object.values(methods).map(({ operationId }) => operationId));
  expect(ids.filter((id, index) => !/^[a-z][A-Za-z\d]+$/.test(id ?? "") || ids.indexOf(id) < index)).toEqual([]);
  expect(components.schemas.ListTasksResponse.properties.items.items).toEqual({
    $ref: "#/components/schemas/TaskView",
  });
  expect(JSON.stringify([paths, components])).not.toMatch(/\\[pP]{|"items":false|\$defs/);

  const parameter = (path, wanted) => paths[path].get.parameters.find(({ name }) => name === wanted);
  expect(parameter("/v1/tasks", "open").schema.type).toBe("boolean");
  expect(parameter("/v1/search", "q").required).toBe(true);
  expect(paths["/v1/jobs"].post.requestBody.required).toBe(true);
  const thread = new RegExp(components.schemas.SendMessageRequest.properties.thread.pattern);
  expect(["plain", "a\nb", "a[b", "a]b"].filter((name) => thread.test(name))).toEqual(["plain"]);
});

test("a client that offers HTTP/2, as Java's and `curl --http2` do, is answered over HTTP/1.1", async () => {
  const offer = { connection: "Upgrade, HTTP2-Settings", upgrade: "h2c", "http2-settings": "" };
  expect(await raw("GET", "/healthz", undefined, offer)).toMatchObject({ status: 200 });
  expect(await raw("POST", "/v1/messages", '{"text": "hello"}', offer)).toMatchObject({ status: 202 });
});

test("a job for a folder that doesn't exist fails, and names the folder", async () => {
  expect(await laptop.run("true", { cwd: "no-such-shop" })).toMatchObject({
    state: "failed",
    reason: expect.stringContaining("no-such-shop"),
  });
});

test("whoever follows a silent job is answered before its first output", async () => {
  const { id } = await world.post("/v1/jobs", { machine: "laptop", command: "cat", input: true });
  const response = await fetch(`${world.url}/v1/jobs/${id}/output?follow=true`, {
    headers: { authorization: `Bearer ${TOKEN}` },
  });
  await until(async () => (await world.get(`/v1/jobs/${id}`)).state === "running");
  await world.post(`/v1/jobs/${id}/input`, { text: "at last", close: true });
  expect(await response.text()).toBe("at last");
});

test("pages of jobs and of messages join up with nothing missed or repeated", async () => {
  for (const word of ["a", "b", "c"]) {
    await laptop.run(`echo ${word}`);
    await world.outcome(await world.say(word, "paged é/1"));
  }
  for (const path of ["/v1/jobs", `/v1/threads/${encodeURIComponent("paged é/1")}/messages`]) {
    const pages = [await world.get(`${path}?limit=2`)];
    while (pages.at(-1).next) pages.push(await world.get(`${path}?limit=2&after=${pages.at(-1).next}`));
    expect(pages.length).toBeGreaterThan(1);
    expect(pages.flatMap(({ items }) => items)).toEqual((await world.get(path)).items);
  }
});

test("a request repeated under one Idempotency-Key, at once or after a restart, takes effect once", async () => {
  const send = (command) =>
    world.request("POST", "/v1/jobs?wait=60", { machine: "laptop", command }, { "idempotency-key": "k" });
  const answers = await Promise.all([send("echo x >> keyed"), send("echo x >> keyed")]);
  await world.killBrain();
  await world.startBrain();
  answers.push(await send("echo x >> keyed"));

  expect(new Set(answers.map(({ body }) => body.id)).size).toBe(1);
  expect(await send("echo other")).toMatchObject(error(409, /different request/));
  expect((await laptop.run("cat keyed")).output).toBe("x\n");
});

test("the feed resumes from a cursor across a restart, with no gap and no repeat", async () => {
  const before = openFeed("?after=0");
  const job = await startGatedJob(world, laptop);
  const states = (entries) => entries.filter(({ id }) => id === job.id).map(({ state }) => state);
  await until(() => states(before.entries).includes("running"));
  await world.killBrain();
  await job.finish();
  await world.startBrain();
  await job.ended();
  const after = openFeed(`?after=${before.entries.at(-1).cursor}`);
  await until(() => states(after.entries).includes("exited"));

  const entries = [...before.entries, ...after.entries].filter(({ type }) => type !== "start");
  expect(entries.map(({ cursor }) => cursor)).toEqual(entries.map((_, index) => index + 1));
  expect(states(entries)).toEqual(["queued", "running", "exited"]);
  const ahead = openFeed("?after=999999");
  await expect.poll(() => ahead.entries.slice(0, 2)).toMatchObject([{ type: "start" }, { type: "gap" }]);
});
