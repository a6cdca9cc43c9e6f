import { expect, test } from "vitest";
import { DIRECT, directMessage } from "../../../brain/connectors/direct.ts";
import { admit } from "../../../brain/intake/admit.ts";
import { diagnose } from "../../../brain/loop/doctor.ts";
import { ModelFailure } from "../../../brain/models/model.ts";
import { createSlots } from "../../../brain/models/slots.ts";
import { append, setSessionState } from "../../../brain/sessions/sessions.ts";
import { does, says } from "../../support/agent-rig.ts";
import { until } from "../../support/programs.ts";
import { startRig } from "../../support/test-rig.ts";

/** Longer than the gate waits by itself, so each step makes one attempt and the clock does the rest. */
const LATER_MS = 11_000;
const WORK = does(["start", { command: "make" }]);
const states = (rig, ids) => Promise.all(ids.map(async (id) => (await rig.task(id)).state));
const threeTasks = async (rig) => [await rig.begin("a"), await rig.begin("b"), await rig.begin("c")];

async function pass(rig, ms, tickMs = 1000) {
  for (const end = rig.clock.now + ms; rig.clock.now < end; rig.clock.now += tickMs) await rig.settle();
}

test("a passing failure is retried no sooner than the provider asked, and every attempt is on record", async () => {
  const rig = await startRig([
    new ModelFailure("busy", "busy", 800),
    new ModelFailure("cut", "broken"),
    says("Hello."),
  ]);
  await rig.say("hi");
  const start = performance.now();
  await rig.step("router");
  expect(performance.now() - start).toBeGreaterThan(790);
  expect(await rig.replies()).toEqual(["Hello."]);
  expect(await rig.store.db.selectFrom("calls").selectAll().orderBy("id").execute()).toMatchObject([
    { outcome: "failed: busy", input: 0 },
    { outcome: "failed: broken", estimated: 1, input: expect.toSatisfy((tokens) => tokens > 500) },
    { outcome: "complete", input: 100, output: 10, estimated: 0 },
  ]);
});

test("a long Retry-After is waited out in the database", async () => {
  const rig = await startRig([new ModelFailure("busy", "busy", 600_000), WORK]);
  await rig.begin("a");
  await pass(rig, 599_000, 599_000 / 4);
  expect(rig.requests).toHaveLength(1);
  await pass(rig, 2000);
  expect(rig.requests).toHaveLength(2);
});

test("a report that was posted while the Router was down isn't posted again, even if its model tries", async () => {
  let isDown = true;
  const rig = await startRig((_request, { isRouter, news }) => {
    if (!isRouter) return does(["report", { status: "done", text: "Built." }]);
    if (isDown) throw new ModelFailure("It is down.", "outage", LATER_MS);
    if (!news.includes("is done]")) return says();
    return does(["reply", { thread: "main", text: "Work is done." }], ["reply", { thread: "other", text: "Hi." }]);
  });
  await rig.begin("a");
  await rig.settle();
  isDown = false;
  await rig.store.transact((tx) => admit(tx, DIRECT, directMessage("other", "Hello.")));
  await rig.settle();
  expect(await rig.replies()).toEqual([expect.stringContaining("Built.")]);
  expect(await rig.store.db.selectFrom("messages").select("text").execute()).toContainEqual({ text: "Hi." });
});

test("an outage pauses every task with one notice, and the first answer after it resumes them all", async () => {
  let down = true;
  const rig = await startRig(() => (down ? Promise.reject(new ModelFailure("It is down.", "outage", LATER_MS)) : WORK));
  const ids = await threeTasks(rig);
  await pass(rig, 2 * 3_600_000, 60_000);
  expect([await states(rig, ids), await rig.replies()]).toEqual([
    Array(3).fill("paused"),
    [expect.stringContaining("It is down.")],
  ]);
  expect(await diagnose(rig.store.db, await rig.session(ids[0]))).toMatchObject({
    condition: "waiting",
    retrying: true,
  });

  await rig.settle();
  down = false;
  await rig.begin("d");
  await rig.settle();
  expect([await states(rig, ids), (await rig.replies()).length]).toEqual([Array(3).fill("working"), 1]);
});

test("an outage that never ends is given up after a day", async () => {
  const rig = await startRig(() => Promise.reject(new ModelFailure("down", "outage", LATER_MS)));
  const id = await rig.begin("a");
  await pass(rig, 25 * 3_600_000, 60_000);
  expect([rig.requests.length, (await rig.session(id)).state]).toEqual([1440, "paused"]);
});

test("an empty balance is told once, is tried only every five minutes, and needs no restart once it is topped up", async () => {
  let empty = true;
  const rig = await startRig(() => (empty ? Promise.reject(new ModelFailure("Add credit.", "setup")) : WORK));
  const ids = await threeTasks(rig);
  await pass(rig, 9 * 60_000, 30_000);
  expect([rig.requests.length, await rig.replies()]).toEqual([6, [expect.stringContaining("Add credit.")]]);
  empty = false;
  await pass(rig, 2 * 60_000, 30_000);
  expect(await states(rig, ids)).toEqual(Array(3).fill("working"));
});

test("a request that fails while the model answers others is no outage, and stops being retried", async () => {
  const rig = await startRig((request) =>
    JSON.stringify(request).includes("poison")
      ? Promise.reject(new ModelFailure("HTTP 500", "outage", LATER_MS))
      : WORK,
  );
  const [bad, good] = [await rig.begin("poison"), await rig.begin("fine")];
  for (let round = 0; round < 10; round++) {
    await rig.step(good);
    await pass(rig, 60_000, 60_000);
    await rig.endJobs();
  }
  expect(await diagnose(rig.store.db, await rig.session(bad))).toMatchObject({
    condition: "failing",
    retrying: false,
    model: "main",
    lastInput: { text: expect.stringContaining("poison") },
  });
  expect((await rig.replies()).length).toBeLessThanOrEqual(2);
});

test("a fallback takes over at once, the owner hears once that a key was refused, and the first model is tried again later", async () => {
  let refused = true;
  const model = (_, { name }) =>
    name === "main" && refused ? Promise.reject(new ModelFailure("Bad key.", "setup")) : { ...says(name), model: name };
  const rig = await startRig(model, { fallbacks: ["spare"] });
  for (const wait of [0, 1000, 61_000, 61_000]) {
    rig.clock.now += wait;
    refused = rig.requests.length < 5;
    await rig.say("hi");
    await rig.settle();
  }
  expect(rig.requests.map(({ name }) => name)).toEqual(["main", "spare", "spare", "main", "spare", "main"]);
  expect(await rig.replies()).toEqual(["Bad key.\nMeanwhile I'm using spare.", "spare", "spare", "spare", "main"]);
});

test("Workers never take the last slot, the Router goes first, and a halted session leaves the queue", async () => {
  const inSlot = createSlots(3);
  const [entered, release, halt] = [[], {}, new AbortController()];
  const enter = (role, name, signal = new AbortController().signal) =>
    inSlot(role, signal, () => new Promise((resolve) => (release[name] = entered.push(name) && resolve))).catch(
      () => {},
    );
  for (const name of ["w1", "w2", "w3", "w4"]) void enter("worker", name, name === "w3" ? halt.signal : undefined);
  for (const name of ["r1", "r2"]) void enter("owner", name);
  await expect.poll(() => entered).toEqual(["w1", "w2", "r1"]);
  halt.abort();
  release.w1();
  await expect.poll(() => entered.at(-1)).toBe("r2");
  release.r1();
  await expect.poll(() => entered).toEqual(["w1", "w2", "r1", "r2", "w4"]);
});

test("shared Routers go ahead of Workers, take at most half the slots, and leave the last for the owner", async () => {
  const inSlot = createSlots(4);
  const [entered, release] = [[], {}];
  const enter = (lane, name) =>
    inSlot(
      lane,
      new AbortController().signal,
      () => new Promise((resolve) => (release[name] = entered.push(name) && resolve)),
    );
  for (const name of ["s1", "s2", "s3"]) void enter("shared", name);
  for (const name of ["w1", "w2"]) void enter("worker", name);
  await expect.poll(() => entered).toEqual(["s1", "s2", "w1"]);
  release.s1();
  await expect.poll(() => entered).toEqual(["s1", "s2", "w1", "s3"]);
  void enter("owner", "o1");
  await expect.poll(() => entered.at(-1)).toBe("o1");
});

test("a passive event costs no model call", async () => {
  const rig = await startRig([]);
  await rig.store.transact((tx) =>
    append(tx, "router", { kind: "input", source: "notice", text: "by the way" }, "passive"),
  );
  await rig.step("router");
  expect(rig.requests).toEqual([]);
});

test("of two steps that race, one commits", async () => {
  const rig = await startRig(() => until(() => rig.requests.length === 2).then(() => WORK));
  const id = await rig.begin("a");
  await Promise.all([rig.step(id), rig.step(id)]);
  expect(await rig.store.db.selectFrom("jobs").select("id").execute()).toHaveLength(1);
});

test("a reply to a session that was paused during the call is dropped", async () => {
  const rig = await startRig(() => rig.store.transact((tx) => setSessionState(tx, id, "paused")).then(() => WORK));
  const id = await rig.begin("a");
  await rig.step(id);
  expect((await rig.log(id)).map(({ kind }) => kind)).toEqual(["input", "input"]);
});

test("after a filter has stopped a reply, that session goes on with a fallback, and others keep the first model", async () => {
  const model = (request, { name }) =>
    name === "main" && JSON.stringify(request).includes("exploit") ? says("", { finish: "filtered" }) : WORK;
  const rig = await startRig(model, { fallbacks: ["spare"] });
  const id = await rig.begin("Test the exploit's fix.");
  await rig.settle();
  await rig.endJobs();
  await rig.settle();
  await rig.begin("Build.");
  await rig.settle();
  expect(rig.requests.map(({ name }) => name)).toEqual(["main", "spare", "spare", "main"]);
  expect((await rig.task(id)).state).toBe("working");
});

test("a reply that every model's filter stops pauses the task", async () => {
  const rig = await startRig(() => says("", { finish: "filtered" }), { fallbacks: ["spare"] });
  const id = await rig.begin("a");
  await rig.settle();
  expect([rig.requests.length, (await rig.task(id)).state]).toEqual([2, "paused"]);
});
