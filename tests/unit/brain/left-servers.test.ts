import { expect, test } from "vitest";
import { giveVerdict } from "../../../brain/folders/review.ts";
import { afterServers, stopServersInTime } from "../../../brain/folders/tend.ts";
import { openJobs } from "../../../brain/machines/jobs.ts";
import { changeFolder, getFolder } from "../../../brain/tasks/folder-record.ts";
import { does, says } from "../../support/agent-rig.ts";
import { startRig } from "../../support/test-rig.ts";

const serve = ["start", { command: "serve", background: true }];
const report = (status, serve) => ["report", { status, text: "Try it.", serve }];

async function rigFor(script, info = { servesPorts: true }) {
  const rig = await startRig((_request, { isRouter }) => (!isRouter && script.shift()) || says());
  await rig.store.db
    .updateTable("machines")
    .set({ info: JSON.stringify(info) })
    .execute();
  const running = async () =>
    (await openJobs(rig.store.db).select("scope").execute()).map(({ scope }) => scope).reverse();
  async function run(trust = "owner") {
    const id = await rig.begin("Work.");
    await rig.store.db.updateTable("tasks").set({ trust }).where("id", "=", id).execute();
    await rig.settle();
    return id;
  }
  return { rig, run, running };
}

test("a server that is left running is stopped at its time, with no model call", async () => {
  const { rig, run, running } = await rigFor([does(serve), does(report("done", 30))]);
  const id = await run();
  const calls = rig.requests.length;
  const tend = (minutes) => {
    rig.clock.now += minutes * 60_000;
    return rig.store.transact(async (tx) => {
      for (const duty of [stopServersInTime, afterServers]) await duty.carryOut(tx, id);
    });
  };
  await tend(29);
  expect([(await rig.task(id)).state, await running()]).toEqual(["done", [id]]);
  await tend(1);
  expect([await running(), (await getFolder(rig.store.db, id)).servesUntil]).toEqual([[], null]);
  await rig.settle();
  expect(rig.requests).toHaveLength(calls);
});

test.each([report("done"), report("failed", 30)].map((call) => [call]))(
  "nothing is left running by %j",
  async (call) => {
    const { run, running } = await rigFor([does(serve), does(call)]);
    await run();
    expect(await running()).toEqual([]);
  },
);

test.each([
  ["no background job", [], { servesPorts: true }],
  ["too old", [does(serve)], {}],
])("a Worker that can't leave a server is told why: %s", async (words, before, info) => {
  const { rig, run } = await rigFor([...before, does(report("done", 30))], info);
  await run();
  expect(rig.requests.map(({ news }) => news).join()).toContain(words);
});

test("servers that are left running never fill a machine: the oldest make room", async () => {
  const turns = () => [does(serve, serve, serve), does(report("done", 30))];
  const { run, running } = await rigFor([...turns(), ...turns(), ...turns()]);
  const ids = [await run(), await run(), await run()];
  expect([...new Set(await running())]).toEqual(ids.slice(1));
});

test("an outsider's servers never take the place of the owner's", async () => {
  const turns = () => [does(serve, serve, serve), does(report("done", 30))];
  const { rig, run, running } = await rigFor(Array.from({ length: 4 }, turns).flat());
  const [owners, , later] = [await run(), await run("outsider"), await run("outsider")];
  expect([...new Set(await running())]).toEqual([owners, later]);
  await rig.store.db.updateTable("tasks").set({ trust: "owner" }).where("id", "=", later).execute();
  await run("outsider");
  expect(rig.requests.map(({ news }) => news).join()).toContain("no room for another server");
});

test("a verdict that waits for a server to stop is not replaced by another", async () => {
  const { rig, run } = await rigFor([does(serve), does(report("done", 30))]);
  const id = await run();
  await rig.store.transact((tx) => changeFolder(tx, id, { state: "ready", kind: "plain", inPlace: "{}" }));
  const task = await rig.task(id);
  const undo = (path) => rig.store.transact((tx) => giveVerdict(tx, task, "undo", { paths: [path] }));
  await undo("a");
  await undo("a");
  await expect(undo("b")).rejects.toThrow("An earlier verdict");
  expect((await getFolder(rig.store.db, id)).dueVerdict).toContain('["a"]');
});
