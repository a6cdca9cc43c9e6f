import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/programs.ts";
import { addMachine, runJob } from "./direct.ts";
import { compare, inTurns, timed } from "./figures.ts";
import { makeLargeWorkspace } from "./large-workspace.ts";
import { inEachBuild } from "./side-by-side.ts";

const USUAL = { Empty: {}, "500 repositories": { repositories: 500 } };
/** These take many minutes, so they are measured only with THOROUGH=1. */
const HUGE = {
  "A data set of 201,000 folders": { folders: 201_000 },
  "500 repositories and that data set": { repositories: 500, folders: 201_000 },
  "A data set of 100,000 folders": { folders: 100_000 },
  "3,000 repositories and 10,000 hidden files": { repositories: 3000, hiddenFiles: 10_000 },
};
/** Long enough for the next sandboxes to be built, and for a new folder's listing to be trusted. */
const PAUSE_MS = 2000;
const JOBS_IN_A_ROW = 4;

/** Ends the keeper as its idle timer would, without the wait. */
async function endKeeper(machine) {
  for (const pid of machine.keeperPids()) process.kill(pid, "SIGTERM");
  await until(() => machine.keeperPids().length === 0);
}

/** One keeper's life. */
async function takeTurn({ machine, job }) {
  const cold = await job();
  await sleep(PAUSE_MS);
  const warm = await job();
  const inARow = [];
  while (inARow.length < JOBS_IN_A_ROW) inARow.push(await job());
  await endKeeper(machine);
  return { "after the keeper has exited": cold, "with a running keeper": warm, "back to back": inARow };
}

async function measure(worlds, label, contents, name) {
  const entries = [];
  for (const world of worlds) {
    const machine = await addMachine(world, name);
    makeLargeWorkspace(machine.workspace, contents);
    entries.push({ build: world.build.name, machine, job: () => timed(() => runJob(world, name, "true")) });
  }
  const able = [];
  for (const entry of entries) {
    await sleep(PAUSE_MS);
    try {
      console.log(`${label}, the first job ever, ${entry.build}: ${(await entry.job()).toFixed(0)} ms`);
      able.push(entry);
    } catch (error) {
      // The release refuses a workspace that needs over 2,000 mounts.
      if (entry.build !== "Released") throw error;
      console.log(`${label}, ${entry.build}: ${error.message}`);
    }
    await endKeeper(entry.machine);
  }
  // The first job makes an empty file in each repository.
  await sleep(PAUSE_MS);
  const contenders = Object.fromEntries(able.map((entry) => [entry.build, () => takeTurn(entry)]));
  const turns = Object.entries(await inTurns(contenders, { turns: 5, warmUp: 0 }));
  for (const situation of Object.keys(turns[0][1][0])) {
    console.log(`${label}, ${situation}:`);
    compare(Object.fromEntries(turns.map(([build, all]) => [build, all.flatMap((turn) => turn[situation])])), "ms", 0);
  }
}

/** The time for `true` as a direct job that starts at the root of the workspace. */
export const workspaceSize = () =>
  inEachBuild(async (worlds) => {
    const workspaces = Object.entries({ ...USUAL, ...(process.env.THOROUGH && HUGE) });
    for (const [index, [label, contents]] of workspaces.entries())
      await measure(worlds, label, contents, `machine-${index}`);
  });
