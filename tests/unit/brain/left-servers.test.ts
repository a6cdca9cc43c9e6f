import { expect, test } from "vitest";
import { afterServers, stopServersInTime } from "../../../brain/folders/tend.ts";
import { openJobs } from "../../../brain/machines/jobs.ts";
import { getFolder } from "../../../brain/tasks/folder-record.ts";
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
  async function run() {
    const id = await rig.begin("Work.");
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
