import { setTimeout as sleep } from "node:timers/promises";
import { addMachine, inWorld, runJob } from "./direct.ts";
import { compare, inTurns, timed } from "./figures.ts";
import { startSsh } from "./ssh.ts";

const ATTEMPTS_PER_TURN = 20;
/** Long enough for the next sandbox to be built, and for the processor's caches to go cold. */
const PAUSE_MS = 30;

const repeating = (attempt, pauseMs) => async () => {
  const times = [];
  while (times.length < ATTEMPTS_PER_TURN) {
    times.push(await timed(attempt));
    if (pauseMs || times.length === ATTEMPTS_PER_TURN) await sleep(PAUSE_MS);
  }
  return times;
};

export const shortCommand = () =>
  inWorld({}, async (world) => {
    await addMachine(world, "laptop");
    await addMachine(world, "unconfined", { unconfined: true });
    const ssh = await startSsh(world.server.root);
    try {
      for (const pauseMs of [0, PAUSE_MS]) {
        console.log(pauseMs ? `With ${pauseMs} ms between attempts:` : "Back to back:");
        const contenders = {
          "`true` by ssh with ControlMaster": repeating(() => ssh.run("true"), pauseMs),
          "as a job with no sandbox": repeating(() => runJob(world, "unconfined", "true"), pauseMs),
          "as a job in the sandbox, egress ready": repeating(() => runJob(world, "laptop", "true"), pauseMs),
        };
        compare(await inTurns(contenders, { turns: 15, warmUp: 3 }), "ms");
      }
    } finally {
      ssh.close();
    }
  });
