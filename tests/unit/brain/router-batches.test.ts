import { expect, test } from "vitest";
import { ModelFailure } from "../../../brain/models/model.ts";
import { offerCandidates } from "../../../brain/triggers/candidates.ts";
import { does, says } from "../../support/agent-rig.ts";
import { heardBy } from "../../support/scripts.ts";
import { onBothDatabases, startRig } from "../../support/test-rig.ts";
import { delegating, modelOf, withSource } from "../../support/trigger-rig.ts";

const answering = ({ news }) =>
  does(
    ...heardBy({ news })
      .filter(({ kind }) => kind === "Message")
      .map(({ thread, text }) => ["reply", { thread, text: `Re: ${text}` }]),
  );
const outcomesOf = (rig, ids) => Promise.all(ids.map(async (id) => (await rig.trigger(id)).outcome));

onBothDatabases((start) => {
  test("the owner's candidate keeps its trust beside an outsider's", async () => {
    const rig = withSource(await start(modelOf((heard) => delegating({ title: heard.thread })(heard))), {
      mode: "candidate",
    });
    await rig.hear("alice", "It is broken.", { thread: "hub:1", isAddressed: false });
    await rig.hear("olive", "So is this.", { thread: "hub:2", isAddressed: false });
    for (let round = 0; round < 2; round++) {
      await rig.store.transact((tx) => offerCandidates(tx, "Fix all.", 0));
      await rig.settle();
    }
    expect((await rig.tasks()).map(({ title, trust }) => `${title} ${trust}`)).toEqual([
      "hub:1 outsider",
      "hub:2 owner",
    ]);
  });

  test("a thread stays with its Router until that has dealt with its messages", async () => {
    const rig = withSource(
      await start(modelOf(({ text, thread }) => [["delegate", { title: text, brief: ".", thread }]])),
    );
    await rig.hear("alice", "first");
    const before = await rig.routerOf("hub:1");
    await rig.hear("alice", "second", {}, { routers: "thread" });
    await rig.settle();
    expect((await rig.tasks()).map(({ title }) => title)).toEqual(["first", "second"]);
    await rig.hear("alice", "third", {}, { routers: "thread" });
    expect(await rig.routerOf("hub:1")).not.toBe(before);
  });
});

test("the messages queued behind a report that the Router gives up on are each answered", async () => {
  let isFailing = false;
  const rig = withSource(
    await startRig((_request, about) => {
      if (!about.isRouter) return does(["report", { status: "done", text: "Built." }]);
      if (about.news.includes("Build.")) return does(["delegate", { title: "Work", brief: "Do it." }]);
      if (!isFailing) return answering(about);
      isFailing = false;
      throw new ModelFailure("Refused.", "request");
    }),
  );
  await rig.hear("olive", "Build.");
  await rig.settle();
  const router = await rig.routerOf("hub:1");
  await rig.store.db.updateTable("sessions").set({ state: "paused" }).where("id", "=", router).execute();
  await rig.run();
  const ids = [
    await rig.hear("alice", "One?", { thread: "hub:2" }),
    await rig.hear("olive", "Two?", { thread: "hub:3" }),
  ];
  await rig.store.db.updateTable("sessions").set({ state: "active" }).where("id", "=", router).execute();
  isFailing = true;
  await rig.settle();
  expect(await outcomesOf(rig, ids)).toEqual(["replied", "replied"]);
  expect((await rig.posts()).map(([thread]) => thread)).toEqual(["hub:1", "hub:2", "hub:3"]);
});

test("outsiders' messages that keep the owner's queued are dropped with a word, and aren't read with the owner's trust", async () => {
  const rig = withSource(await startRig((_request, about) => answering(about)));
  const { facts } = rig.roles.router;
  let failures = 4;
  rig.roles.router.facts = (...args) => (failures-- > 0 ? Promise.reject(new Error("A bug.")) : facts(...args));
  const ids = [await rig.hear("alice", "Theirs.", { thread: "hub:2" }), await rig.hear("olive", "Mine.")];
  for (let round = 0; round < 5; round++) {
    await rig.settle();
    rig.clock.now += 60_000;
  }
  expect(await outcomesOf(rig, ids)).toEqual(["dropped", "replied"]);
  expect(await rig.posts()).toEqual([["hub:1", "Re: Mine."]]);
  expect(JSON.stringify(rig.requests)).not.toContain("Theirs.");
  expect((await rig.replies()).at(-1)).toContain("I set aside what outsiders had sent");
});

test("outsiders who fill a shared Router's inbox don't shut the owner out of its threads", async () => {
  const rig = withSource(await startRig(() => says()));
  await rig.hear("alice", "Hi.");
  const { id: _, ...item } = await rig.store.db.selectFrom("inbox").selectAll().executeTakeFirstOrThrow();
  await rig.store.db.insertInto("inbox").values(Array(999).fill(item)).execute();
  await expect(rig.hear("alice", "More.")).rejects.toThrow("too many messages");
  expect(await outcomesOf(rig, [await rig.hear("olive", "Stop.")])).toEqual(["waiting"]);
});
