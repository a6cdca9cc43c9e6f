import { expect, test } from "vitest";
import { diagnose, repair } from "../../../brain/loop/doctor.ts";
import { setInboxAside } from "../../../brain/triggers/inbox.ts";
import { does, says } from "../../support/agent-rig.ts";
import { startRig } from "../../support/test-rig.ts";

test.each([
  ["raises notices of its own", (turn) => does(["note", { text: `note ${turn}` }])],
  ["keeps steering a task that doesn't exist", () => does(["steer", { task: "shop", text: "Fix it." }])],
  ["fills its window again and again", () => says("filler ".repeat(1000), { calls: [["recall", { event: 1 }]] })],
])("a Router that loops is stopped after twelve turns, even if it %s", async (_, reply) => {
  const rig = await startRig((_, { isSummary }) => (isSummary ? says("Notes.") : reply(rig.requests.length)), {
    context: 8000,
  });
  await rig.say("hello", "outsider");
  await rig.settle();
  expect(rig.requests.filter(({ isSummary }) => !isSummary)).toHaveLength(12);
  expect((await rig.replies()).at(-1)).toContain("got nowhere");
});

test("a Router may hand out more than twelve tasks one at a time, but not without end", async () => {
  const rig = await startRig(() => does(["delegate", { title: "Part", brief: "Do it." }]));
  await rig.say("many things");
  await rig.settle();
  expect(await rig.store.db.selectFrom("tasks").select("id").execute()).toHaveLength(60);
});

test.each([
  ["is filtered twice", ["hi", "POISON", "hello?"], 1],
  ["once passed, and is filtered since", ["POISON, but it passes", "hello?"], 2],
])("repair frees a Router from a message that %s", async (_, messages, repairs) => {
  const isFiltered = (request) => rig.requests.length > 1 && JSON.stringify(request.messages).includes("POISON");
  const rig = await startRig((request) => says("Hello.", { finish: isFiltered(request) ? "filtered" : "complete" }));
  for (const text of messages) await rig.say(text).then(rig.settle);
  const condition = async () => (await diagnose(rig.store.db, await rig.session("router"))).condition;
  for (let count = 0; count < repairs; count++) {
    expect(await condition()).toBe("failing");
    const session = await rig.session("router");
    await rig.store.transact((tx) =>
      setInboxAside(tx, "router").then(() => repair(tx, rig.roles.router, session, true)),
    );
    await rig.settle();
  }
  expect(await condition()).toBe("well");
});
