import { setTimeout as sleep } from "node:timers/promises";
import { addMachine, runJob } from "./direct.ts";
import { compare, inTurns, timed } from "./figures.ts";
import { inEachBuild } from "./side-by-side.ts";
import { startSsh } from "./ssh.ts";

const ATTEMPTS_PER_TURN = 20;
/** Long enough for the next sandbox to be built, and for the processor's caches to go cold. */
const PAUSE_MS = 30;
const MACHINES = { unconfined: "with no sandbox", laptop: "in the sandbox, egress ready" };

const repeating = (attempt, pauseMs) => async () => {
  const times = [];
  while (times.length < ATTEMPTS_PER_TURN) {
    times.push(await timed(attempt));
    if (pauseMs || times.length === ATTEMPTS_PER_TURN) await sleep(PAUSE_MS);
  }
  return times;
};

export const shortCommand = () =>
  inEachBuild(async (worlds) => {
    const ssh = await startSsh(worlds[0].server.root);
    try {
      const attempts = [["`true` by ssh with ControlMaster", () => ssh.run("true")]];
      for (const [name, label] of Object.entries(MACHINES)) {
        for (const world of worlds) {
          await addMachine(world, name, { unconfined: name === "unconfined" });
          attempts.push([`${world.build.name}, as a job ${label}`, () => runJob(world, name, "true")]);
        }
      }
      for (const pauseMs of [0, PAUSE_MS]) {
        console.log(pauseMs ? `With ${pauseMs} ms between attempts:` : "Back to back:");
        const contenders = Object.fromEntries(attempts.map(([label, attempt]) => [label, repeating(attempt, pauseMs)]));
        compare(await inTurns(contenders, { turns: 10, warmUp: pauseMs ? 0 : 3 }), "ms");
      }
    } finally {
      ssh.close();
    }
  });
