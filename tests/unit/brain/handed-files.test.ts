import { expect, onTestFinished, test } from "vitest";
import { handFile } from "../../../brain/calls/results/files.ts";
import { finishTask, steerTask } from "../../../brain/tasks/tasks.ts";
import { waitForTasks } from "../../../brain/tasks/waits.ts";
import { forgetUnclaimedAttachments } from "../../../brain/triggers/attachments.ts";
import { makeRig, says } from "../../support/agent-rig.ts";
import { advanceTasks } from "../../support/upkeep.ts";

/** A task has handed over a file, and another one is at work. */
async function startRig() {
  const rig = await makeRig(() => says("Noted."));
  onTestFinished(rig.close);
  const { db, transact } = rig.store;
  const [source, target] = [await rig.begin("Send it."), await rig.begin("Use it.")];
  await transact((tx) => handFile(tx, source, "/work/Q3 report.pdf", Buffer.from("figures")));
  const { id: file } = await db.selectFrom("files").select("id").executeTakeFirstOrThrow();
  const change = (id, fields) => db.updateTable("tasks").set(fields).where("id", "=", id).execute();
  return {
    ...{ rig, source, target, change },
    given: () => db.selectFrom("taskAttachments").select(["taskId", "name"]).execute(),
    async steer(trust = "owner") {
      const task = await rig.task(target);
      await transact((tx) => steerTask(tx, task, `Use ${file}.`, { trust, triggerIds: [], asked: true }));
    },
  };
}

test("a running task gets a handed file by its id, once, and keeps it beyond a day", async () => {
  const { rig, target, steer, given } = await startRig();
  await steer();
  await steer();
  rig.clock.now += 2 * 86_400_000;
  await rig.store.transact(forgetUnclaimedAttachments);
  expect(await given()).toEqual([{ taskId: target, name: "Q3_report.pdf" }]);
});

test.each(["source", "target", "instruction"])("no file is passed if the %s is an outsider's", async (part) => {
  const { rig, steer, given, change, ...tasks } = await startRig();
  if (tasks[part]) await change(tasks[part], { trust: "outsider" });
  await steer(tasks[part] ? "owner" : "outsider");
  expect(await given()).toEqual([]);
  expect((await rig.replies()).at(-1)).toMatch(/was not given .*Q3 report\.pdf.*no outsider has a say/);
});

test("a task that also waits for an outsider's task gets none of the owner's files", async () => {
  const { rig, source, target, given, change } = await startRig();
  const outsiders = await rig.begin("Triage.");
  await change(outsiders, { trust: "outsider" });
  await change(target, { state: "queued", startedAt: null });
  const [later, ...earlier] = await Promise.all([target, source, outsiders].map(rig.task));
  await rig.store.transact(async (tx) => {
    await waitForTasks(tx, later, earlier);
    for (const task of earlier) await finishTask(tx, task, "done", "Done.");
  });
  await rig.store.transact((tx) => advanceTasks(tx, 10));
  expect((await rig.task(target)).state).not.toBe("queued");
  expect(await given()).toEqual([]);
});
