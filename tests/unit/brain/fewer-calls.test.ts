import { expect, test } from "vitest";
import { listNotes, notesFact } from "../../../brain/memory/notes.ts";
import { workerRole } from "../../../brain/roles/worker/worker.ts";
import { BUILT_IN_PRESETS } from "../../../brain/tasks/presets.ts";
import { does, says } from "../../support/agent-rig.ts";
import { onBothDatabases, startRig } from "../../support/test-rig.ts";
import { advanceTasks, tellWorkers } from "../../support/upkeep.ts";

const start = (command, fields = {}) => ["start", { command, ...fields }];
const edit = (path) => ["edit", { path, old: "a", new: "b" }];
const report = (status, text = "All good.", fields = {}) => ["report", { status, text, ...fields }];
const only = (word) => (job) => job.summary.includes(word);
const FAILED = { state: "failed", reason: "That text isn't in the file." };

/** A Worker that gives these replies in order, and then calls nothing. The Router says nothing. */
async function workerRig(replies, begin = startRig) {
  const rig = await begin((_request, { isRouter }) => (!isRouter && replies.shift()) || says());
  const id = await rig.begin("Work.");
  await rig.settle();
  const calls = () => rig.requests.filter(({ isRouter }) => !isRouter);
  async function end(...args) {
    await rig.endJobs(...args);
    await rig.settle();
  }
  return { rig, id, calls, end, state: async () => (await rig.task(id)).state };
}

test("the results of one turn's quick calls arrive in one model call", async () => {
  const turn = does(["recall", { query: "work" }], start("one"), ["read", { path: "two" }], start("three"));
  const { rig, calls, end } = await workerRig([turn, does(report("done"))]);
  for (const name of ["two", "one"]) {
    await end(`${name} said`, only(name));
    rig.clock.now += 2000;
    await rig.settle();
    expect(calls()).toHaveLength(1);
  }
  await end("three said", only("three"));
  expect(calls()).toHaveLength(2);
  for (const name of ["one", "two", "three"]) expect(calls()[1].news).toContain(`${name} said`);
});

test("a slow command holds back its turn's other results for five seconds, and a message not at all", async () => {
  const { rig, id, calls, end } = await workerRig([does(start("one"), start("two"), start("three"), start("slow"))]);
  await end("one said", only("one"));
  rig.clock.now += 4000;
  await end("two said", only("two"));
  rig.clock.now += 1000;
  await rig.settle();
  expect(calls().map(({ news }) => /one said.*two said/s.test(news))).toEqual([false, true]);

  await end("three said", only("three"));
  await rig.steer(id, "Hurry.");
  await rig.settle();
  expect(calls()[2].news).toMatch(/three said.*Hurry/s);
});

onBothDatabases((begin) => {
  test("edits and the report fit in one turn, in any order, and the task ends only once the edits are made", async () => {
    const { rig, calls, end, state } = await workerRig([does(report("done"), edit("one"), edit("two"))], begin);
    await end("Edited.", only("one"));
    expect(await state()).toBe("working");
    await end("Edited.", only("two"));
    expect([await state(), calls().length]).toEqual(["done", 1]);
    expect((await rig.replies()).join()).toContain("All good.");
  });

  test("a Worker's note counts only once the owner accepts it, and is proposed once", async () => {
    const note = { note: "Tests need `make db` first." };
    const { rig } = await workerRig(
      [does(report("progress", "Hm.", note)), does(report("done", "Fine.", note))],
      begin,
    );
    const notes = await listNotes(rig.store.db);
    expect(notes).toMatchObject([{ text: note.note, author: "worker", state: "proposed" }]);
    expect(await notesFact(rig.store.db, "all")).toBe("Notes: none");
    expect((await rig.replies()).filter((text) => text.includes(`farhand note accept ${notes[0].id}`))).toHaveLength(1);
  });
});

test("a report that came with an edit is dropped if the edit fails, or if the owner speaks meanwhile", async () => {
  const turn = () => does(edit("one"), report("done"));
  const { rig, id, calls, end, state } = await workerRig([turn(), turn(), says(), does(start("more"))]);
  await end("", undefined, FAILED);
  expect(calls()[1].news).toMatch(/isn't in the file.*Not reported/s);

  await rig.steer(id, "Rename it too.");
  await rig.settle();
  await end("Edited.");
  expect(calls()[3].news).toContain("Not reported");
  expect([await state(), await rig.replies()]).toEqual(["working", []]);
});

test("success is not claimed beside a command whose result is unseen", async () => {
  const { rig, calls, state } = await workerRig([does(edit("one"), start("npm test"), report("done"))]);
  rig.clock.now += 5000;
  await rig.settle();
  expect(calls()[1].news).toContain("haven't seen how your last calls turned out");
  expect(await state()).toBe("working");
});

test("a dev server costs no call that has nothing to do", async () => {
  const { rig, id, calls, end, state } = await workerRig([
    does(start("serve", { until: "ready" }), start("watch", { background: true }), start("build")),
    does(report("waiting", "It is up on port 3000.")),
    says(),
    does(edit("one"), report("done")),
  ]);
  await rig.store.transact(async (tx) => {
    await tx.db.updateTable("jobs").set({ state: "running", offeredAt: tx.now, startedAt: tx.now, cued: 1 }).execute();
    await tellWorkers(tx);
  });
  await rig.settle();
  expect(calls()).toHaveLength(1);
  await end("built", only("build"));

  rig.clock.now += 24 * 3600_000;
  await end("", () => false);
  expect(calls()).toHaveLength(2);
  expect((await rig.replies()).join()).toContain("It is up on port 3000.");

  await rig.steer(id, "Nice.");
  await rig.settle();
  expect(calls()).toHaveLength(3);
  expect((await rig.replies()).at(-1)).toContain("in the background");

  await rig.steer(id, "Fix the title, and finish.");
  await rig.settle();
  await end("Edited.", only("one"));
  expect([await state(), calls().length]).toEqual(["done", 4]);
});

test("a Worker can't wait with nothing to wake it", async () => {
  const { calls } = await workerRig([does(report("waiting")), does(report("done"))]);
  expect(calls()[1].news).toContain("no job of yours is running");
});

test("a tool works by its bare name and through use alike, and a wrong name gets their descriptions", async () => {
  const { rig, calls, end } = await workerRig([
    does(["fetch", { url: "https://example.com/" }], ["use", { tool: "read", args: { path: "one" } }]),
  ]);
  const jobs = await rig.store.db.selectFrom("jobs").select("summary").execute();
  expect(jobs.map(({ summary }) => summary).sort()).toEqual(["fetch https://example.com/", "one"]);
  await end("", () => false);
  expect(calls()).toHaveLength(1);

  const lost = await workerRig([does(["use", { tool: "browse" }]), does(report("done"))]);
  for (const usage of ["checkout {folder, undo?}: ", "access {folder}: ", "subscribe {thread}: ", "find {"])
    expect(lost.calls()[1].news).toContain(usage);
});

test("a preset's Worker gets no tool by its bare name that the preset leaves out", async () => {
  const replies = [does(["fetch", { url: "https://example.com/" }]), does(["use", { tool: "write", args: {} }])];
  const rig = await startRig(() => replies.shift() ?? does(report("done")));
  const id = await rig.begin("Work.");
  for (const preset of [BUILT_IN_PRESETS.review, { tools: ["read", "use"] }]) {
    rig.roles.worker = workerRole({ model: rig.roles.worker.model, context: 128_000 }, { maxSteps: 10, preset });
    await rig.step(id);
  }
  const results = (await rig.log(id)).filter(({ kind }) => kind === "result");
  expect(results.map(({ text }) => text.slice(0, 24))).toEqual([
    'There is no tool "fetch"',
    'There is no tool "write"',
  ]);
});

/** The Router delegates the first message once for each of `tasks`, and rewords every report that it hears. */
async function routed({ tasks = [{}], status = "done", meanwhile = undefined } = {}) {
  const rig = await startRig((_request, { isRouter, news }) => {
    if (!isRouter) return does(report(status));
    if (!news.includes("Fix it.")) return says("In other words: Work is good.");
    const delegations = tasks.map((fields) => ["delegate", { title: "Work", brief: "Work.", ...fields }]);
    return does(...delegations, ["reply", { text: "On it." }]);
  });
  await rig.say("Fix it.");
  await rig.settle();
  if (meanwhile) await rig.say(meanwhile);
  await rig.settle();
  const before = rig.requests.length;
  await rig.store.transact((tx) => advanceTasks(tx, 10));
  await rig.settle();
  return { rig, routerCalls: rig.requests.slice(before).filter(({ isRouter }) => isRouter).length };
}

test.each(["done", "question"])(
  "a plain %s reaches the owner with no Router call, and the Router learns of it",
  async (status) => {
    const { rig, routerCalls } = await routed({ status });
    expect(routerCalls).toBe(0);
    expect(await rig.replies()).toEqual(["On it.", expect.stringMatching(/^"Work" .*:\nAll good\.$/)]);
    await rig.say("Thanks.");
    await rig.settle();
    expect(rig.requests.at(-1).news).toContain("All good.");
  },
);

test.each([
  ["the Router asked to follow it", { tasks: [{ follow: true }] }],
  ["the message led to several tasks", { tasks: [{}, {}] }],
  ["the owner has said more since", { meanwhile: "When that is done, deploy." }],
  ["the task failed", { status: "failed" }],
])("a report goes to the Router if %s", async (_why, situation) => {
  const { rig, routerCalls } = await routed(situation);
  expect(routerCalls).toBeGreaterThan(0);
  expect(await rig.replies()).toContain("In other words: Work is good.");
});
