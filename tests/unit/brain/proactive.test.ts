import { expect, test } from "vitest";
import { offerCandidates, policyTrial } from "../../../brain/triggers/candidates.ts";
import { triggerRows } from "../../../brain/triggers/hindsight.ts";
import { fireTimers } from "../../../brain/triggers/timers.ts";
import { does, says } from "../../support/agent-rig.ts";
import { heardBy } from "../../support/scripts.ts";
import { onBothDatabases, startRig } from "../../support/test-rig.ts";
import { delegating, modelOf, withSource } from "../../support/trigger-rig.ts";

const offer = (rig) => rig.store.transact((tx) => offerCandidates(tx, "Help when the build is broken.", 10_000));
const suspects = async (rig, kind) => (await triggerRows(rig.store.db, kind).execute()).map(({ text }) => text);

onBothDatabases((start) => {
  test("a hundred candidates are judged by the owner's policy in three calls, each with its outcome and reason", async () => {
    function router(_request, about) {
      const heard = heardBy(about).filter(({ kind }) => kind === "Candidate");
      const reasons = heard.map(({ id, text }) => `${id}: ${text === "Broken!" ? "the build" : "small talk"}`);
      const calls = heard.filter(({ text }) => text === "Broken!").flatMap(delegating());
      return says(reasons.join("\n"), { calls });
    }
    const rig = withSource(await start(router), { mode: "candidate", style: "chat" });
    const ids = [];
    for (let index = 0; index < 100; index++)
      ids.push(
        await rig.hear("alice", index === 7 ? "Broken!" : `Lunch ${index}?`, {
          thread: `hub:${index}`,
          isAddressed: false,
        }),
      );
    for (let round = 0; round < 4; round++) await offer(rig).then(rig.settle);

    expect(rig.routerCalls()).toBe(3);
    expect(rig.requests[0].news).toContain("Help when the build is broken.");
    expect((await Promise.all(ids.map(rig.trigger))).map(({ outcome, why }) => `${outcome}, ${why}`)).toEqual(
      ids.map((_, index) => (index === 7 ? "task, The Router: the build" : "dropped, The Router: small talk")),
    );
    expect([await rig.posts(), await rig.replies()]).toEqual([[], []]);

    rig.clock.now += 1000;
    await rig.hear("alice", "Didn't you see?", { thread: "hub:3" });
    await rig.settle();
    expect([await suspects(rig, "missed"), await suspects(rig, "false")]).toEqual([["Lunch 3?"], ["Didn't you see?"]]);
  });

  test("a timer fires once, in its thread, and can't set the next", async () => {
    const set = ["timer", { at: "2030-01-01T14:00:00+01:00", text: "Stretch." }];
    const rig = await start([
      does(set, ["reply", { text: "Will do." }]),
      says(),
      does([set[0], { ...set[1], at: "2030-01-02T00:00:00Z" }]),
      says(),
    ]);
    await rig.say("Remind me at two.");
    for (const minutes of [0, 59, 1, 24 * 60]) {
      await rig.settle();
      expect(await rig.replies()).toHaveLength(minutes > 59 ? 2 : 1);
      rig.clock.now += minutes * 60_000;
      await rig.store.transact(fireTimers);
    }
    await rig.settle();
    expect(await rig.replies()).toEqual(["Will do.", "Reminder: Stretch."]);
    expect(rig.requests.at(-1).news).toContain("only when a person has just asked");
  });
});

test("a lone candidate waits for others, and never shares a turn with the owner's request", async () => {
  const rig = withSource(await startRig(modelOf((heard) => heard.kind === "Message" && delegating()(heard))), {
    mode: "candidate",
  });
  const id = await rig.hear("alice", "Lunch?", { isAddressed: false });
  await offer(rig);
  rig.clock.now += 10_000;
  await rig.hear("olive", "Deploy.", { thread: "hub:2" });
  await offer(rig).then(rig.settle);
  expect([await rig.trigger(id), ...(await rig.tasks())]).toMatchObject([{ outcome: "held" }, { trust: "owner" }]);
  await offer(rig).then(rig.settle);

  const { request, changesIn } = await policyTrial(rig.store.db, "Join every lunch.");
  expect(request.prompt + request.messages[0].text).toMatch(/Join every lunch[\s\S]*> Lunch\?/);
  expect(changesIn(`${id}: leave: no`)).toEqual([]);
  expect(changesIn(`- ${id}: act: it is lunch`)).toMatchObject([{ would: "act", because: "it is lunch" }]);
});

test("work ahead comes last, gets no secrets, and is dropped without a word unless the Router offers it", async () => {
  const router = ({ kind, thread, text }) =>
    kind === "Task"
      ? text.startsWith("Reproduced") && [["reply", { thread, text: "I reproduced it." }]]
      : [["delegate", { title: text, brief: text, thread, ahead: text !== "asked" }]];
  const replies = {
    asked: does(["start", { command: "true" }]),
    asks: does(["report", { status: "question", text: "Which?" }]),
    costly: { ...does(["recall", { query: "x" }]), usage: { input: 100_000, cached: 0, output: 1 } },
    fails: does(["report", { status: "failed", text: "No." }]),
    secret: does(["start", { command: "true", secrets: ["TOKEN"] }]),
  };
  function worker({ news }) {
    if (news.includes("has no secrets")) return does(["report", { status: "done", text: "Reproduced without." }]);
    return replies[/\[Task: (\w+)/.exec(news)?.[1]] ?? does(["report", { status: "done", text: "Nothing of note." }]);
  }
  const rig = withSource(await startRig(modelOf(router, worker), { caps: { task: { tokens: 1_000_000 } } }));
  for (const text of ["asks", "costly", "fails", "secret", "useless", "asked"])
    await rig.hear("olive", text, { thread: `hub:${text}` });
  await rig.run(1);
  expect((await rig.tasks()).filter(({ startedAt }) => startedAt !== null)).toMatchObject([{ title: "asked" }]);
  for (let round = 1; round <= 5; round++) {
    await rig.run(2);
    expect((await rig.tasks()).filter(({ endedAt }) => endedAt !== null)).toHaveLength(round);
  }
  expect((await rig.tasks()).map(({ state }) => state)).toEqual([
    "working",
    "cancelled",
    "cancelled",
    "failed",
    "done",
    "done",
  ]);
  expect([await rig.posts(), await rig.replies()]).toEqual([[["hub:secret", "I reproduced it."]], []]);
});
