import { expect, test } from "vitest";
import { triggerProgress } from "../../../brain/intake/trigger-progress.ts";
import { does, says } from "../../support/agent-rig.ts";
import { onBothDatabases } from "../../support/test-rig.ts";
import { advanceTasks } from "../../support/upkeep.ts";

const report = (status, text) => does(["report", { status, text }]);
const delegate = (title, fields = {}) =>
  does(["delegate", { title, brief: "Work.", ...fields }], ["reply", { text: `Starting ${title}.` }]);

onBothDatabases((begin) => {
  /** Each role gives its replies in order. `run` starts the tasks that are queued, a second later. */
  async function scripted(router, worker) {
    const rig = await begin((_request, { isRouter }) => {
      rig.clock.now += 1000;
      return (isRouter ? router : worker).shift() ?? says("Reworded.");
    });
    async function run() {
      await rig.settle();
      await rig.store.transact((tx) => advanceTasks(tx, 10));
      await rig.settle();
    }
    return { rig, run };
  }

  test.each([
    [false, /Painted it blue\.$/],
    [true, /^Reworded\.$/],
  ])(
    "after the owner's answer, the Router gets the result only if it steered with follow (%s)",
    async (follow, last) => {
      const router = [delegate("Paint")];
      const { rig, run } = await scripted(router, [
        report("question", "Which colour?"),
        report("done", "Painted it blue."),
      ]);
      await rig.say("Paint it.");
      await run();
      const { id } = await rig.store.db.selectFrom("tasks").select("id").executeTakeFirstOrThrow();
      router.push(does(["steer", { task: id, text: "Blue.", follow }], ["reply", { text: "Passed on." }]));
      await rig.say("Blue.");
      await run();
      expect((await rig.replies()).at(-1)).toMatch(last);
    },
  );

  test("whoever waits on a message learns that its task only keeps a server up", async () => {
    const serve = does(["start", { command: "serve", background: true }]);
    const { rig, run } = await scripted([delegate("Serve")], [serve, report("waiting", "It is up.")]);
    await rig.say("Serve it.");
    await run();
    const { triggerId, taskId } = await rig.store.db.selectFrom("taskTriggers").selectAll().executeTakeFirstOrThrow();
    expect(await triggerProgress(rig.store.db, triggerId)).toMatchObject({ state: "working", resting: [taskId] });
  });

  test("the last step of a request is reported with no Router call", async () => {
    const router = [delegate("Find", { follow: true }), delegate("Fix")];
    const { rig, run } = await scripted(router, [report("done", "It is 18."), report("done", "Wrote 18.")]);
    await rig.say("Find it, then fix it.");
    await run();
    await run();
    expect((await rig.replies()).at(-1)).toMatch(/Wrote 18\.$/);
    expect(rig.requests.filter(({ isRouter }) => isRouter)).toHaveLength(2);
  });
});
