import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { until } from "../support/programs.ts";
import { done, heardBy, requestsOf, start } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";
import { makeWorld } from "../support/world.ts";

/** Opening a route to a scope takes a line here as well. */
const FOR_BOTH = "feed files/{id} ids messages/{id} openapi.json tasks tasks/{id} threads/{thread}/messages";
const FOR_READERS = `approvals approvals/{id} browsers calls events files incidents invites/{id} jobs jobs/{id}
  jobs/{id}/output machines mcp-servers model notes passkeys plugins proposals proposals/{id} refused-hooks search sessions
  sessions/{id} sessions/{id}/diagnosis sessions/{id}/events sessions/{id}/outline sessions/{id}/replay sessions/{id}/request
  sources tasks/{id}/story threads time-zone tokens triggers usage watchdog watchdog/questions/{id}`;
const gets = (paths) => paths.split(/\s+/).map((path) => `get /v1/${path}`);
const OPEN = {
  read: [...gets(FOR_BOTH), ...gets(FOR_READERS), "get /metrics"],
  outsider: [...gets(FOR_BOTH), "post /v1/attachments", "post /v1/messages"],
};

let world;
let laptop;

function script(request) {
  const { role, transcript, turn, news } = request;
  if (role === "worker") {
    if (transcript.includes("Work: ask"))
      return turn === 0 ? calls(["report", { status: "question", text: "Which colour?" }]) : done(`Chose: ${news}`);
    if (transcript.includes("Work: fail")) return calls(["report", { status: "failed", text: "No /srv/private." }]);
    return turn === 0 ? start("echo private-command") : done("All built.");
  }
  const heard = heardBy(request).at(-1);
  if (!heard || heard.text.includes("/srv/private")) return { text: "" };
  if (!heard.text.startsWith("Work:")) return { text: `Heard: ${heard.text.split("\n")[0]}` };
  return calls(["delegate", { title: "Work", brief: heard.text }], ["reply", { text: "On it." }]);
}

beforeAll(async () => {
  world = await makeWorld({ script });
  await world.startBrain();
  laptop = await world.addMachine();
});
afterAll(() => world.close());

async function tokenFor(name, scope = "outsider") {
  const { token } = await world.post("/v1/tokens", { name, scope });
  const authorization = `Bearer ${token}`;
  const request = (method, path, body, headers) => world.request(method, path, body, { authorization, ...headers });
  const get = async (path) => (await request("GET", path)).body;
  const socket = (path) => {
    const opened = new WebSocket(world.url + path, { headers: { authorization } });
    onTestFinished(() => opened.terminate());
    return opened.on("error", () => {});
  };
  return {
    ...{ token, request, get, socket },
    status: async (path) => (await request("GET", path)).status,
    send: (text, fields, headers) => request("POST", "/v1/messages", { text, ...fields }, headers),
    texts: async (thread = "main") =>
      (await get(`/v1/threads/${encodeURIComponent(thread)}/messages`)).items.map(({ text }) => text),
    upgrade(path) {
      const opened = socket(path);
      const refused = once(opened, "unexpected-response").then(([, { statusCode }]) => statusCode);
      return Promise.race([refused, once(opened, "open").then(() => 101)]);
    },
  };
}

test.each(["read", "outsider"])("a token with the scope %s gets 403 from every route but its own", async (scope) => {
  const caller = await tokenFor(`walker-${scope}`, scope);
  const { paths } = await world.get("/v1/openapi.json");
  const open = [];
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, { security, responses, "x-scopes": scopes }] of Object.entries(methods)) {
      if (security?.length === 0) continue;
      const url = path.replace(/{\w+}/g, "x");
      const status = responses[101]
        ? await caller.upgrade(url)
        : (await caller.request(method.toUpperCase(), url)).status;
      expect([401, 500], `${method} ${path}`).not.toContain(status);
      expect(scopes.includes(scope), `${method} ${path}`).toBe(status !== 403);
      if (status !== 403) open.push(`${method} ${path}`);
    }
  }
  expect(open.sort()).toEqual(OPEN[scope].toSorted());
  const headers = { authorization: `Bearer ${caller.token}`, connection: "close" };
  expect((await fetch(`${world.url}/v1/push/key`, { method: "HEAD", headers })).status).toBe(403);

  const zone = await world.get("/v1/time-zone");
  await caller.request("GET", "/v1/tasks", undefined, { "farhand-time-zone": "Asia/Tokyo" });
  expect(await world.get("/v1/time-zone")).toEqual(zone);
});

test("a token is full unless a scope is asked for", async () => {
  const { stdout } = await world.farhand("token", "create", "plain");
  const authorization = `Bearer ${stdout.trim()}`;
  expect((await world.request("POST", "/v1/invites", {}, { authorization })).status).toBe(200);
  expect((await world.request("POST", "/v1/tokens", { name: "odd", scope: "root" })).status).toBe(400);
});

test("`farhand ask --wait` works with an outsider's token, which learns nothing of the machine or of others", async () => {
  await world.outcome(await world.say("Work: the owner's secret plan"));
  const [owners] = await world.tasks();
  const { stdout: token } = await world.farhand("token", "create", "asker", "--scope", "outsider");
  const file = join(laptop.workspace, "spec.txt");
  writeFileSync(file, "the spec");
  const asked = await world.start(["ask", "Work: build", "--wait", "--attach", file], {
    env: { FARHAND_TOKEN: token.trim() },
  }).finished;
  expect(asked).toMatchObject({ code: 0, stdout: "On it.\nHeard: All built.\n" });
  expect(asked.stderr).not.toMatch(/laptop|private-command/);

  const task = (await world.tasks()).at(-1);
  expect(task).toMatchObject({ trust: "outsider", thread: expect.stringMatching(/^token:asker\./) });
  const theirs = requestsOf(world, "router").filter(({ transcript }) => transcript.includes("Work: build"));
  expect(theirs[0].transcript).toMatch(/the spec[\s\S]*must learn nothing|must learn nothing[\s\S]*the spec/);
  expect(JSON.stringify(theirs.map(({ transcript }) => transcript))).not.toContain("secret plan");

  const other = await tokenFor("other");
  const { body: receipt } = await other.send("Work: fail");
  await world.outcome(receipt);
  const { items } = await other.get("/v1/tasks");
  expect(items).toMatchObject([{ state: "failed", thread: "main", machine: "" }]);
  expect((await other.get("/v1/ids?set=task&prefix=task_")).items).toEqual([{ id: items[0].id, about: "Work" }]);
  const env = { FARHAND_TOKEN: other.token };
  const [listed, shown] = await Promise.all(
    [["tasks"], ["task", "show"]].map((args) => world.start(args, { env }).finished),
  );
  expect(listed.stdout.match(/task_\w+/g)).toEqual([items[0].id]);
  expect(shown.stdout).toBe(`Work (${items[0].id})\nfailed\n`);
  expect(await other.texts(task.thread)).toEqual([]);
  const [{ files }] = (await world.get(`/v1/threads/${encodeURIComponent(task.thread)}/messages`)).items;
  const trigger = (await world.get("/v1/triggers")).items.at(-1);
  for (const path of [
    `tasks/${owners.id}`,
    `tasks/${task.id}`,
    `tasks?after=${task.id}`,
    `files/${files[0].id}`,
    `messages/${trigger.id}`,
  ])
    expect(await other.status(`/v1/${path}`), path).toBe(404);
  for (const path of ["ids?set=job", "ids?set=note"]) expect(await other.status(`/v1/${path}`), path).toBe(403);
  expect(await other.upgrade(`/v1/feed?step=${task.id}`)).toBe(403);

  const entries = [];
  other.socket("/v1/feed?after=0").on("message", (data) => entries.push(JSON.parse(data)));
  const { cursor } = await other.get(`/v1/messages/${receipt.id}`);
  await until(() => entries.at(-1)?.cursor === cursor);
  expect(new Set(entries.map(({ type }) => type))).toEqual(new Set(["start", "message", "task"]));
  const seen = JSON.stringify([entries, items, await other.texts()]);
  expect(seen).toContain("My owner has the details");
  expect(seen).not.toMatch(/laptop|private|secret plan|Work: build|token:/);
  expect((await world.replies()).join()).toContain("/srv/private");
  expect((await world.request("POST", "/v1/messages", { text: "Hi", thread: task.thread })).status).toBe(409);
});

test("an outsider can answer its own task's question, but has none of the owner's commands", async () => {
  const caller = await tokenFor("answerer");
  await caller.send("Work: ask", { thread: "paint" });
  await until(async () => (await caller.texts("paint")).includes("Heard: Which colour?"));
  const [{ id }] = (await caller.get("/v1/tasks")).items;
  await world.outcome((await caller.send(`answer ${id} red`)).body);
  expect(await caller.texts()).toContain(`Heard: answer ${id} red`);
  expect((await caller.get(`/v1/tasks/${id}`)).state).toBe("waiting_user");

  await world.outcome((await caller.send("blue", { thread: "paint" })).body);
  expect(await world.get(`/v1/tasks/${id}`)).toMatchObject({ state: "done", note: expect.stringContaining("> blue") });
  for (const field of ["folder", "cwd", "machine"])
    expect((await caller.send("Hi", { [field]: "x" })).status).toBe(403);
});

test("uploads, idempotency keys and threads are a token's own, and don't pass to a later one of its name", async () => {
  const key = { "idempotency-key": "same" };
  const upload = { name: "a.txt", data: "YQ==" };
  const owners = await world.request("POST", "/v1/messages", { text: "Hi" }, key);
  const first = await tokenFor("twice");
  expect((await first.send("Hi", { attachments: [(await world.post("/v1/attachments", upload)).id] })).status).toBe(
    404,
  );
  const { id } = (await first.request("POST", "/v1/attachments", upload)).body;
  await first.send("With a file", { attachments: [id] });
  expect(await first.get(`/v1/files/${id}`)).toBe("a");
  const { body: receipt } = await first.send("Hi", {}, key);
  expect(receipt.id).not.toBe(owners.body.id);
  expect((await first.send("Hi", {}, key)).body).toEqual(receipt);

  await world.request("DELETE", "/v1/tokens/twice");
  const second = await tokenFor("twice");
  expect(await second.texts()).toEqual([]);
  for (const path of [`/v1/messages/${receipt.id}`, `/v1/files/${id}`]) expect(await second.status(path)).toBe(404);
  expect((await second.send("Hi", {}, key)).body.id).not.toBe(receipt.id);
});
