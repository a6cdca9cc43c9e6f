import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { done, jobIdIn, plainRouter, requestsOf, start, workerSays } from "../support/scripts.ts";
import { calls, startWorld } from "../support/test-world.ts";
import { ON_SQLITE } from "../support/world.ts";

const json = async (world, ...args) => JSON.parse((await world.farhand(...args, "--json")).stdout);
const stepsOf = async (world, id) =>
  (await json(world, "session", "show", id)).items.filter(({ kind }) => kind === "reply");
const taskIn = (world, state) => until(async () => (await world.tasks()).find((task) => task.state === state));

function changeDatabase(world, statement) {
  const database = new DatabaseSync(join(world.server.home, "brain/brain.db"), { timeout: 5000 });
  database.exec(statement);
  database.close();
}

test("a task can be read, searched, exported, replayed and forked, and only a fork runs anything", async () => {
  const script = (request) => {
    if (request.role === "router") return plainRouter(request);
    if (request.news.includes("use two")) return start("echo two >> runs");
    return request.turn === 0 ? start("echo one >> runs; echo zebra") : done();
  };
  const world = await startWorld({ script, env: ON_SQLITE });
  const laptop = await world.addMachine();
  await world.outcome(await world.say("work"));
  const [{ id }] = await world.tasks();
  const runs = () => readFileSync(join(laptop.workspace, "runs"), "utf8");

  expect((await json(world, "session", "list")).items).toMatchObject([
    { id, title: "work", state: "ended" },
    { id: "router" },
  ]);
  expect((await world.farhand("session", "show", id)).stdout).toMatch(
    /brief\n +\[Task: work\][\s\S]*STEP reply by gpt-5.5: tool_calls/,
  );
  expect((await json(world, "session", "search", "ZEBRA", "exited")).items).toMatchObject([
    { session: id, kind: "input" },
  ]);
  const exported = (await world.farhand("session", "export", id)).stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(exported.map(({ seq }) => seq)).toEqual(exported.map((_, index) => index + 1));

  const [first, second] = await stepsOf(world, id);
  const { request } = await json(world, "session", "show", id, "--step", String(second.seq));
  expect(createHash("sha256").update(JSON.stringify(request)).digest("hex")).toBe(second.requestHash);
  expect(request.messages.map(({ text = "" }) => text)).toEqual(
    requestsOf(world, "worker")[1].messages.map(({ text }) => text),
  );
  expect(await world.farhand("session", "show", id, "--step", "1")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no model call"),
  });

  const fork = ["session", "fork", id, "--step", String(first.seq), "--instruction", "use two", "--model", "other"];
  expect((await world.farhand(...fork, "--trial")).stdout).toMatch(/None of its calls ran[\s\S]*echo two/);
  const asked = world.model.requests.length;
  expect(await world.farhand("session", "replay", id)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("2 of 2 requests"),
  });
  expect([runs(), world.model.requests.length]).toEqual(["one\n", asked]);

  await world.farhand(...fork);
  await until(async () => (await world.tasks())[1]?.state === "done");
  expect([runs(), requestsOf(world, "worker").at(-1).model]).toEqual(["one\ntwo\n", "other"]);
  const [routerStep] = await stepsOf(world, "router");
  expect((await world.farhand("session", "fork", "router", "--step", String(routerStep.seq))).stdout).toContain(
    "delegate",
  );
  expect(await world.tasks()).toHaveLength(2);
  for (const session of (await json(world, "session", "list")).items)
    expect((await world.farhand("session", "replay", session.id)).code).toBe(0);

  changeDatabase(world, `update events set body = replace(body, 'zebra', 'horse') where session_id = '${id}'`);
  expect(await world.farhand("session", "replay", id)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining(`Step ${second.seq}: Its request rebuilds differently`),
  });
});

test.runIf(process.env.THOROUGH)(
  "the doctor tells a cut output, a step that always fails and a damaged log apart, and repairs by appending",
  async () => {
    function script(request) {
      if (request.role === "router")
        return request.transcript.includes("ramble")
          ? { text: `and on ${request.turn} `, finish: "length" }
          : plainRouter(request);
      if (request.transcript.includes("POISON")) return { status: 400, text: "Content Exists Risk" };
      if (request.news.includes("one word OK")) return { text: "OK" };
      if (request.news.includes("log has been repaired"))
        return request.news.includes("damaged") ? done() : calls(["report", { status: "question", text: "Well?" }]);
      return start("echo poison | tr a-z A-Z");
    }
    const world = await startWorld({ script, env: ON_SQLITE });
    await world.addMachine();
    await world.say("work");
    const { id } = await taskIn(world, "paused");
    const doctor = (...flags) => world.farhand("session", "doctor", id, ...flags);
    const asked = requestsOf(world, "worker").length;

    const failing = await doctor("--probe");
    expect(failing.code).toBe(1);
    expect(failing.stdout).toMatch(
      /failing\n.*stopped retrying.*Content Exists Risk[\s\S]*Step: +\d+\nModel: +gpt-5.5\nLast input: [\s\S]*POISON[\s\S]*the cause is in its history/,
    );
    expect(
      requestsOf(world, "worker")
        .slice(asked)
        .map(({ body }) => body.tool_choice),
    ).toEqual(["none", "none"]);
    const failedStep = /Step: +(\d+)/.exec(failing.stdout)[1];
    expect((await world.farhand("session", "show", id, "--step", failedStep)).stdout).toContain("POISON");
    const before = (await world.farhand("session", "export", id)).stdout;
    expect((await doctor("--repair")).code).toBe(0);
    await taskIn(world, "waiting_user");
    expect((await world.farhand("session", "export", id)).stdout.startsWith(before)).toBe(true);
    expect(await doctor()).toMatchObject({ code: 0, stdout: expect.stringContaining("well") });
    expect(await doctor("--repair")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("nothing in its log to repair"),
    });

    const { seq } = (await stepsOf(world, id)).at(-1);
    changeDatabase(world, `update events set body = '{' where session_id = '${id}' and seq = ${seq}`);
    await world.farhand("task", "steer", id, "finish now");
    await taskIn(world, "paused");
    expect(await doctor()).toMatchObject({
      code: 1,
      stdout: expect.stringContaining(`can't yield a request. Event ${seq} of session ${id} is damaged`),
    });
    await doctor("--repair");
    await taskIn(world, "done");
    expect(requestsOf(world, "worker").at(-1).news).toContain("finish now");

    await until(async () => (await world.replies()).some((text) => text.includes("is done")));
    expect((await world.farhand("ask", "ramble", "--wait")).stdout).toContain("[Partial");
    expect(await world.farhand("session", "doctor", "router")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("the session is fine"),
    });
  },
  180_000,
);

test("a Router that fails on one message for ever is repaired by setting that message aside", async () => {
  const world = await startWorld({
    script: ({ transcript }) => (transcript.includes("POISON") ? { status: 400, text: "Refused" } : { text: "Hello." }),
  });
  for (const text of ["hi", "POISON", "hi again"]) await world.outcome(await world.say(text));
  expect((await world.replies()).at(-1)).toContain("farhand session doctor router");
  await world.farhand("session", "doctor", "router", "--repair");
  await world.outcome(await world.say("and now?"));
  expect((await world.replies()).slice(3)).toEqual([expect.stringContaining("set aside"), "Hello."]);
});

test("three Workers that call `true` for ever pause under a small cap, with one notice, across a restart", async () => {
  const script = (request) => (request.role === "router" ? plainRouter(request) : start("true"));
  const world = await startWorld({ script, env: { FARHAND_BUDGET_DAY_USD: "0.03" } });
  const prices = join(world.server.home, "prices.toml");
  writeFileSync(prices, '["gpt-5.5"]\ninput = 1\noutput = 1\n');
  await world.addMachine();
  const messages = [await world.say("a"), await world.say("b"), await world.say("c")];
  await until(() => requestsOf(world, "worker").length > 5);
  await world.killBrain();
  await world.startBrain();
  const allPaused = () =>
    until(async () => (await world.tasks()).filter(({ state }) => state === "paused").length === 3);
  await allPaused();
  expect(await world.outcome(messages[0])).toBe("stalled");
  await world.killBrain();
  await world.startBrain();
  const asked = world.model.requests.length;

  const usage = await json(world, "usage", "--by", "role");
  expect(usage.items).toMatchObject([
    { key: "worker", costUsd: expect.toSatisfy((usd) => usd > 0.029 && usd < 0.04) },
    { key: "router", costUsd: null },
  ]);
  expect((await json(world, "usage", "--by", "call", "--limit", "1000")).items.length).toBeGreaterThanOrEqual(asked);
  expect((await world.farhand("usage")).stdout).toMatch(/\$0\.03\d+ \+ unknown\n\nAgainst today's cap/);
  expect([(await world.replies()).filter((text) => text.includes("cap")).length, world.model.requests.length]).toEqual([
    1,
    asked,
  ]);

  expect((await world.farhand("usage", "renew")).code).toBe(0);
  await until(() => world.model.requests.length > asked + 5);
  await until(async () => (await world.replies()).filter((text) => text.includes("cap")).length === 2);
});

test.each(["deepseek", "anthropic"])(
  "reasoning goes back to %s across a restart and a compaction, and is never posted",
  async (api) => {
    let turns = 0;
    function script(request) {
      const reasoning = "PRIVATE thought";
      if (request.tools.length === 0) return { text: "Notes.", reasoning };
      if (request.role === "router")
        return request.news.includes("cut you off")
          ? { text: "It is whole.", reasoning }
          : request.news.includes("is done")
            ? { text: "It is wh", finish: "length", reasoning }
            : { ...plainRouter(request), reasoning };
      return { ...(++turns < 12 ? start("seq 1 700") : done()), reasoning };
    }
    const world = await startWorld({ script, api, thinking: true, env: { FARHAND_WORKER_CONTEXT: "8000" } });
    await world.addMachine();
    const message = await world.say("work");
    await until(() => turns > 2);
    await world.killBrain();
    await world.startBrain();
    await world.outcome(message);
    const [{ id, state }] = await world.tasks();
    expect([state, (await world.replies()).slice(0, 2)]).toEqual(["done", ["On it.", "It is whole."]]);
    expect((await world.farhand("session", "show", id)).stdout).toContain("compaction of all up to");
    expect((await world.replies()).join()).not.toContain("PRIVATE");
    expect(
      world.model.requests.find(({ body }) => body.tool_choice === "none" || body.tool_choice?.type === "none").tools,
    ).toContain("delegate");
  },
);

test("a Worker searches a long output instead of reading it", async () => {
  const search =
    (text) =>
    ({ transcript }) =>
      calls(["use", { tool: "output", args: { job: jobIdIn(transcript), search: text } }]);
  const world = await startWorld({
    script: workerSays(
      start("seq 1 400000; echo 'Error: café'; seq 1 400000"),
      search("ERROR: café"),
      search("7"),
      search("absent"),
      done(),
    ),
  });
  await world.addMachine();
  await world.outcome(await world.say("work"));
  const [, ended, one, many, none] = requestsOf(world, "worker").map(({ news }) => news);
  expect([ended.includes("café\n"), one, none]).toEqual([false, "2688895: Error: café", "No line holds that."]);
  expect(many).toMatch(/^12: 7\n[\s\S]{10000,16000}\[More from offset \d+\.\]$/);
});

test("the owner lists, edits and deletes notes, which the Router and Workers are shown, and searches the past", async () => {
  const remember = calls(["note", { text: "shop uses npm" }], ["reply", { text: "Noted." }]);
  const world = await startWorld({
    script: (request) => (request.news.includes("remember") ? remember : workerSays(done())(request)),
  });
  await world.addMachine();
  await world.outcome(await world.say("remember that shop uses npm"));
  await world.farhand("note", "add", "be brief");
  const [first, second] = (await json(world, "notes")).items;
  expect([first, second]).toMatchObject([{ author: "router", state: "active" }, { author: "owner" }]);
  await world.farhand("note", "edit", first.id, "shop uses pnpm");
  await world.farhand("note", "delete", second.id);
  expect(await world.farhand("note", "delete", second.id)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no note"),
  });

  await world.outcome(await world.say("polish the teapot"));
  expect(requestsOf(world, "worker")[0].news).toContain(`[The owner's notes:\n${first.id}: shop uses pnpm]`);
  expect((await json(world, "search", "teapot")).items.map(({ kind }) => kind).sort()).toEqual(["message", "task"]);
});
