import { expect, test } from "vitest";
import { getMachine } from "../../../brain/machines/machines.ts";
import { createTask } from "../../../brain/tasks/tasks.ts";
import { giveWork } from "../../../brain/watchdog/session.ts";
import { does, says } from "../../support/agent-rig.ts";
import { onBothDatabases, startRig } from "../../support/test-rig.ts";
import { advanceTasks } from "../../support/upkeep.ts";

const serve = ["start", { command: "serve", background: true }];
const edit = ["edit", { path: "page", old: "a", new: "b" }];
const waiting = (text) => ["report", { status: "waiting", text }];
const isEdit = (job) => job.summary === "page";

/** A Worker that starts a server and then gives these replies. The other roles say nothing. */
async function serving(replies, begin = startRig) {
  const script = [does(serve), ...replies];
  const isWorker = ({ isRouter, isWatchdog }) => !isRouter && !isWatchdog;
  const rig = await begin((_request, about) => (isWorker(about) && script.shift()) || says());
  const id = await rig.begin("Work.");
  return { rig, id, calls: () => rig.requests.filter(isWorker) };
}

test("a report of waiting is posted once the edit beside it is made, with no further call", async () => {
  const { rig, id, calls } = await serving([does(edit, waiting("Changed."))]);
  await rig.settle();
  expect(await rig.replies()).toEqual([]);
  await rig.endJobs("Edited.", isEdit);
  await rig.settle();
  expect(await rig.replies()).toEqual([expect.stringContaining("Changed.")]);
  expect([(await rig.task(id)).state, calls().length]).toEqual(["working", 2]);
});

test("a report of waiting is dropped if the edit beside it fails", async () => {
  const { rig, calls } = await serving([does(edit, waiting("Changed."))]);
  await rig.settle();
  await rig.endJobs("", isEdit, { state: "failed", reason: "No such text." });
  await rig.settle();
  expect(calls()[2].news).toMatch(/No such text.*Not reported/s);
  expect((await rig.replies()).join()).not.toContain("Changed.");
});

test("a server that dies during the model call is not reported as up", async () => {
  const rig = await startRig([
    does(serve, ["start", { command: "watch", background: true }]),
    async () => {
      await rig.endJobs("Crashed.", (job) => job.summary === "serve", { state: "exited", exitCode: 1 });
      return does(waiting("It is up."));
    },
  ]);
  const id = await rig.begin("Work.");
  await rig.step(id);
  await rig.step(id);
  expect((await rig.log(id)).at(-1).text).toContain("Not reported");
});

onBothDatabases((begin) => {
  test("a task that only keeps a server up holds no place in the queue and gets no review", async () => {
    const { rig } = await serving([does(waiting("It is up."))], begin);
    await rig.settle();
    rig.clock.now += 3600_000;
    await rig.store.transact((tx) => giveWork(tx, 60));
    await rig.settle();
    expect(rig.requests.filter(({ isWatchdog }) => isWatchdog)).toEqual([]);

    const machine = await getMachine(rig.store.db, "m");
    const wanted = { title: "Next", brief: "Work.", folder: "", threadId: "main", machine };
    const next = await rig.store.transact((tx) =>
      createTask(tx, wanted, { trust: "owner", triggerIds: [], asked: true }),
    );
    await rig.store.transact((tx) => advanceTasks(tx, 1));
    expect((await rig.task(next.id)).state).toBe("working");
  });
});
