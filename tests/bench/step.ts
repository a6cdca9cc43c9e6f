import { append } from "../../brain/sessions/sessions.ts";
import { makeRig, says } from "../support/agent-rig.ts";
import { compare, inTurns } from "./figures.ts";

const WINDOW_EVENTS = 100;
const LOG_LENGTHS = [100, 100_000];
const STEPS = 300;
const TEXT = "The build finished, and all of its tests passed. ".repeat(10);

/** A Router whose log has `length` events, all but the last hundred of them behind a compaction. */
async function routerWith(length) {
  const rig = await makeRig(() => says(TEXT));
  const { store } = rig;
  const through = length - WINDOW_EVENTS;
  await store.transact(async (tx) => {
    for (let count = 0; count < through; count++)
      await append(tx, "router", { kind: "input", source: "notice", text: TEXT }, "passive");
    await append(tx, "router", { kind: "compaction", through, text: TEXT, summary: TEXT, by: "model" }, "passive");
    await tx.db.updateTable("sessions").set({ windowAfter: through }).execute();
  });
  while ((await rig.session("router")).lastSeq < length) await rig.say(TEXT).then(rig.settle);
  const { lastSeq, readSeq } = await rig.session("router");
  return {
    close: rig.close,
    /** Times one step, and then takes it back, so that the window stays as it was. */
    async timeStep() {
      await rig.say(TEXT);
      const start = performance.now();
      await rig.step("router");
      const elapsed = performance.now() - start;
      if ((await rig.session("router")).lastSeq !== lastSeq + 2) throw new Error("The step didn't commit.");
      rig.requests.length = 0;
      await store.db.deleteFrom("events").where("sessionId", "=", "router").where("seq", ">", lastSeq).execute();
      await store.db.updateTable("sessions").set({ lastSeq, readSeq, wokenSeq: readSeq }).execute();
      return elapsed;
    },
  };
}

/** The brain's own time for a step, with a model that answers at once. The two take turns. */
export async function stepCost() {
  const routers = [];
  for (const length of LOG_LENGTHS) routers.push(await routerWith(length));
  const contenders = Object.fromEntries(
    routers.map(({ timeStep }, index) => [`At ${LOG_LENGTHS[index]} events`, timeStep]),
  );
  compare(await inTurns(contenders, { turns: STEPS, warmUp: STEPS / 3 }), "ms", 2);
  for (const router of routers) {
    await router.close();
  }
}
