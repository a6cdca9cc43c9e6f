import { createHash } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { project } from "../../../brain/loop/project.ts";
import { step } from "../../../brain/loop/step.ts";
import { defineTool } from "../../../brain/loop/tool.ts";
import { ModelFailure } from "../../../brain/models/model.ts";
import { append, createSession, dueSessions, readLog, setSessionState } from "../../../brain/sessions/sessions.ts";
import { openStore } from "../../../brain/store/store.ts";

async function scratchStore(clock = { now: 0 }) {
  const folder = mkdtempSync(join(tmpdir(), "farhand-loop-"));
  const store = await openStore({ engine: "sqlite", path: join(folder, "brain.db") }, () => clock.now);
  onTestFinished(async () => {
    await store.close();
    rmSync(folder, { recursive: true });
  });
  return store;
}

const replyWith = (blocks, finish = "complete") => ({
  api: "openai",
  model: "m",
  blocks,
  finish,
  finishReason: finish,
  usage: { input: 1, cached: null, output: 1 },
});
const call = (name, id = "") => ({ type: "call", id, name, arguments: "{}" });

/** A session with a role of the least substance: one tool that answers now, and one that answers later. */
async function session(store, id, model) {
  const [pending, failures, ran] = [[], [], []];
  const role = {
    prompt: "p",
    model,
    facts: async () => ({}),
    afterTurn: async () => {},
    async onFailure(tx, _session, failure) {
      failures.push(failure);
      if (failure.final) await setSessionState(tx, id, "paused");
    },
    tools: [
      defineTool({
        name: "now",
        description: "",
        args: {},
        run: async () => ({ result: `run ${ran.push(1)}`, wake: false }),
      }),
      defineTool({
        name: "later",
        description: "",
        args: {},
        run: async (_turn, _args, ref) => ({ pending: `wait ${pending.push(ref)}` }),
      }),
    ],
  };
  await store.transact((tx) => createSession(tx, id, "worker", "active"));
  const tell = (text, effect = "waking") =>
    store.transact((tx) => append(tx, id, { kind: "input", source: "steer", text }, effect));
  return { role, pending, failures, ran, tell, step: () => step(store, role, id, new AbortController().signal) };
}

test("any run of events and replies gives valid requests that share their prefix and rebuild exactly", async () => {
  const store = await scratchStore();
  const blocks = fc.array(
    fc.tuple(fc.constantFrom("now", "later", "unknown"), fc.constantFrom("", "a", "a b", "call_3_0")),
    { maxLength: 3 },
  );
  const move = fc.record({
    blocks,
    finish: fc.constantFrom("complete", "complete", "complete", "length"),
    during: fc.constantFrom("nothing", "message", "result", "crash"),
    settle: fc.boolean(),
    prompt: fc.constantFrom("p", "p", "p", "upgraded"),
    time: fc.constantFrom("9:00", "9:01"),
  });
  let runs = 0;
  const property = fc.asyncProperty(fc.array(move, { minLength: 1, maxLength: 10 }), async (moves) => {
    const id = `s${runs++}`;
    const [sent, told] = [[], []];
    const worker = await session(store, id);
    const tell = () => worker.tell(`<${told.push(1)}>`);
    const settle = async () => {
      const ref = worker.pending.shift();
      const text = ref && `<${told.push(1)}>`;
      if (ref)
        await store.transact((tx) => append(tx, id, { kind: "result", call: ref, text, isError: false }, "waking"));
    };
    for (const move of [...moves, { blocks: [], finish: "complete", prompt: "p", time: "9:02" }]) {
      if (move.settle) await settle();
      await tell();
      Object.assign(worker.role, { prompt: move.prompt, facts: async () => ({ time: move.time }) });
      worker.role.model = async (request) => {
        if (move.during === "message") await tell();
        if (move.during === "result") await settle();
        if (move.during === "crash") throw new ModelFailure("gone", true);
        sent.push(request);
        return replyWith(
          move.blocks.map(([name, given]) => call(name, given)),
          move.finish,
        );
      };
      await worker.step();
    }

    const log = await readLog(store.db, id);
    for (const [index, reply] of log.filter(({ kind }) => kind === "reply").entries()) {
      const setup = log.findLast(({ kind, seq }) => kind === "setup" && seq < reply.seq);
      const rebuilt = project(log, setup, reply);
      expect(createHash("sha256").update(JSON.stringify(rebuilt)).digest("hex")).toBe(reply.requestHash);
      expect(rebuilt).toEqual(sent[index]);
      const before = sent[index - 1]?.messages ?? [];
      expect(rebuilt.messages.slice(0, before.length)).toEqual(before);
    }
    const { messages } = sent.at(-1);
    const ids = messages.flatMap(({ blocks = [] }, at) => {
      expect(messages.slice(at + 1, at + 1 + blocks.length).map((answer) => answer.id)).toEqual(
        blocks.map((block) => block.id),
      );
      return blocks.map((block) => block.id);
    });
    expect(new Set(ids).size).toBe(messages.filter(({ role }) => role === "tool").length);
    expect(messages.at(-1).role).not.toBe("assistant");
    const shown = JSON.stringify(messages).match(/<\d+>/g);
    expect([shown.length, new Set(shown).size]).toEqual([told.length, told.length]);
  });
  await fc.assert(property, { seed: 20_261, numRuns: 150 });
});

test("a passive event costs no model call", async () => {
  const store = await scratchStore();
  const worker = await session(store, "s", () => expect.unreachable());
  await worker.tell("by the way", "passive");
  await worker.step();
  expect([await dueSessions(store.db, 0), worker.failures]).toEqual([[], []]);
});

test("of two steps that race, one commits", async () => {
  const store = await scratchStore();
  let calls = 0;
  const worker = await session(store, "s", async () => {
    calls++;
    await expect.poll(() => calls).toBe(2);
    return replyWith([call("now")]);
  });
  await worker.tell("go");
  await Promise.all([worker.step(), worker.step()]);
  expect(worker.ran).toHaveLength(1);
});

test("a reply to a session that was paused during the call is dropped", async () => {
  const store = await scratchStore();
  const worker = await session(store, "s", async () => {
    await store.transact((tx) => setSessionState(tx, "s", "paused"));
    return replyWith([call("now")]);
  });
  await worker.tell("go");
  await worker.step();
  expect(worker.ran).toEqual([]);
  expect((await readLog(store.db, "s")).map(({ kind }) => kind)).toEqual(["input"]);
});

test("a damaged log pauses its session and names the event", async () => {
  const store = await scratchStore();
  const worker = await session(store, "s", () => expect.unreachable());
  await worker.tell("go");
  await store.db.updateTable("events").set({ body: "{" }).execute();
  await worker.step();
  expect(worker.failures).toEqual([{ cause: "Event 1 of session s is damaged.", final: true }]);
});

test("an outage is retried with growing waits, and given up after about an hour", async () => {
  const clock = { now: 0 };
  const store = await scratchStore(clock);
  const worker = await session(store, "s", () => Promise.reject(new ModelFailure("down", true)));
  await worker.tell("go");
  const tries = [];
  for (; clock.now < 2 * 3_600_000; clock.now += 1000) {
    if ((await dueSessions(store.db, clock.now)).length === 0) continue;
    tries.push(clock.now / 1000);
    await worker.step();
  }
  expect(tries.slice(0, 8)).toEqual([0, 1, 3, 7, 15, 31, 63, 123]);
  expect([tries.length, worker.failures.at(-1).final]).toEqual([60, true]);
});

test.each([
  ["length", 3],
  ["filtered", 1],
])("replies that end in %s run nothing and are given up after %i", async (finish, limit) => {
  const store = await scratchStore();
  let calls = 0;
  const worker = await session(store, "s", async () => replyWith([call("now", `c${calls++}`)], finish));
  await worker.tell("go");
  while ((await dueSessions(store.db, 0)).length > 0) await worker.step();
  expect([calls, worker.ran, worker.failures.length]).toEqual([limit, [], 1]);
});
