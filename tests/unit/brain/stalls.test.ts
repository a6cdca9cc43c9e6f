import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test } from "vitest";
import { endJob, openJobs } from "../../../brain/machines/jobs.ts";
import { getMachine, recordInfo } from "../../../brain/machines/machines.ts";
import { startSideBySide } from "../../../brain/store/pump.ts";
import { createTask } from "../../../brain/tasks/tasks.ts";
import { MachineInfoSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { FOLDER_VERSION } from "../../../common/versions.ts";
import { makeRig, says } from "../../support/agent-rig.ts";
import { advanceTasks, tendFolders } from "../../support/upkeep.ts";

async function twoMachines() {
  const rig = await makeRig(() => says());
  onTestFinished(rig.close);
  const { db, transact } = rig.store;
  const info = '{"platform":"linux"}';
  for (const id of ["busy", "free"])
    await db.insertInto("machines").values({ id, name: id, pairedAt: 0, presenceAt: 0, linkId: id, info }).execute();
  return {
    ...rig,
    db,
    async taskOn(machineId) {
      rig.clock.now++;
      const task = {
        title: "Work",
        brief: "Work.",
        folder: "",
        threadId: "main",
        machine: await getMachine(db, machineId),
      };
      return (await transact((tx) => createTask(tx, task, { trust: "owner", triggerIds: [], asked: true }))).id;
    },
    advance: (limit) => transact((tx) => advanceTasks(tx, limit).then(() => tendFolders(tx))),
    jobsOf: async (scope) => (await db.selectFrom("jobs").select("id").where("scope", "=", scope).execute()).length,
  };
}

test("a machine at its cap of open jobs stalls no other, and its own tasks go on when there is room", async () => {
  const { db, taskOn, advance, jobsOf, task, replies } = await twoMachines();
  const started = await taskOn("busy");
  await db.updateTable("tasks").set({ state: "working", startedAt: 1 }).execute();
  const job = { machineId: "busy", scope: "direct", kind: "command", summary: "", state: "queued", createdAt: 1 };
  await db
    .insertInto("jobs")
    .values(Array.from({ length: 1000 }, (_, index) => ({ ...job, id: `job_${index}` })))
    .execute();
  const tasks = [started, await taskOn("busy"), await taskOn("free")];

  for (const _ of [1, 2]) await advance(1);
  expect(await Promise.all(tasks.map(jobsOf))).toEqual([0, 0, 1]);
  expect((await task(tasks[1])).state).toBe("waiting_machine");
  expect(await replies()).toEqual([expect.stringContaining("already has 1000 jobs")]);

  await db.deleteFrom("jobs").where("scope", "=", "direct").execute();
  await advance(3);
  expect(await Promise.all(tasks.map(jobsOf))).toEqual([1, 1, 1]);
});

test("a paused machine's tasks keep no place from the others", async () => {
  const { store, taskOn, advance, jobsOf } = await twoMachines();
  await taskOn("busy");
  await advance(1);
  const paused = create(MachineInfoSchema, { platform: "linux", folderVersion: FOLDER_VERSION, paused: true });
  await store.transact((tx) => recordInfo(tx, "busy", paused));
  const tasks = [await taskOn("busy"), await taskOn("free")];
  await advance(1);
  expect(await Promise.all(tasks.map(jobsOf))).toEqual([0, 1]);
});

test.each([
  ["fatal: sha1 file 'index.lock' write error. Out of diskspace", 9],
  ["error: unable to write file 'draft'", 9],
  ["The machine's keeper couldn't start: it ended with SIGKILL.", 9],
  ["error: failed to insert into database", 3],
  ["There is no folder shop.", 1],
])("a folder whose preparing ends in %j is tried %i times", async (complaint, tries) => {
  const { db, store, clock, taskOn, advance, task } = await twoMachines();
  const id = await taskOn("free");
  for (let round = 0; round < 12; round++) {
    await advance(1);
    for (const job of await openJobs(db).execute())
      await store.transact((tx) => endJob(tx, job.id, { state: "exited", exitCode: 1, reason: complaint }));
    await advance(1);
    clock.now += 600_000;
    if ((await task(id)).state === "failed") break;
  }
  const preparations = await db.selectFrom("jobs").select("id").where("kind", "=", "folderWork").execute();
  expect([(await task(id)).state, preparations.length]).toEqual(["failed", tries]);
});

test("a task's changes are listed again while the disk is full, with growing pauses and not for ever", async () => {
  const { db, store, clock, taskOn, advance, replies } = await twoMachines();
  await taskOn("free");
  await db.updateTable("tasks").set({ state: "done", startedAt: 1, endedAt: 2 }).execute();
  await db.updateTable("folders").set({ state: "ready", kind: "clone", top: "/own/shop" }).execute();
  const tries = [];
  for (let second = 0; second < 30; second++, clock.now += 1000) {
    await advance(1);
    for (const job of await openJobs(db).execute()) {
      tries.push(second);
      await store.transact((tx) => endJob(tx, job.id, { state: "failed", reason: "EFBIG: file too large, write." }));
      await advance(1);
    }
  }
  expect(tries).toEqual([0, 1, 3, 7, 15]);
  expect(await replies()).toEqual([expect.stringContaining("couldn't be listed")]);
});

test("items that always fail don't take every place in a pump", async () => {
  const { store } = await twoMachines();
  const done = new Set();
  const pump = startSideBySide(store, {
    name: "try",
    atOnce: 1,
    due: async () => [{ id: "bad" }, { id: "good" }],
    work: async ({ id }) => (id === "bad" ? Promise.reject(new Error("No.")) : done.add(id)),
  });
  onTestFinished(pump.stop);
  await expect.poll(() => pump.run() ?? done.has("good"), { timeout: 2000 }).toBe(true);
});
