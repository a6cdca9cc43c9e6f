import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/programs.ts";
import { addMachine, inWorld, runJob } from "./direct.ts";
import { compare, inTurns, timed } from "./figures.ts";
import { makeLargeWorkspace } from "./large-workspace.ts";

const WORKSPACES = {
  Empty: {},
  "500 repositories": { repositories: 500 },
  "A data set of 201,000 folders": { folders: 201_000 },
  "500 repositories and that data set": { repositories: 500, folders: 201_000 },
  "A data set of 100,000 folders": { folders: 100_000 },
  "3,000 repositories and 10,000 hidden files": { repositories: 3000, hiddenFiles: 10_000 },
};
/** Long enough for the next sandboxes to be built, and for a new folder's listing to be trusted. */
const PAUSE_MS = 2000;
const JOBS_IN_A_ROW = 10;

/** Ends the keeper as its idle timer would, without the wait. */
async function endKeeper(machine) {
  for (const pid of machine.keeperPids()) process.kill(pid, "SIGTERM");
  await until(() => machine.keeperPids().length === 0);
}

/** The time for `true` as a direct job that starts at the root of the workspace. */
export const workspaceSize = () =>
  inWorld({}, async (world) => {
    const machines = [];
    for (const [label, contents] of Object.entries(WORKSPACES)) {
      const machine = await addMachine(world, `machine-${machines.length}`);
      makeLargeWorkspace(machine.workspace, contents);
      machines.push({ label, machine, job: () => timed(() => runJob(world, machine.name, "true")) });
    }
    await sleep(PAUSE_MS);
    for (const { label, job } of machines) console.log(`${label}, the first job ever: ${(await job()).toFixed(0)} ms`);

    const situations = {
      "After the keeper has exited": (machine, job) => endKeeper(machine).then(job),
      "With a running keeper": (_machine, job) =>
        job()
          .then(() => sleep(PAUSE_MS))
          .then(job),
      async "Back to back"(_machine, job) {
        const times = [];
        while (times.length <= JOBS_IN_A_ROW) times.push(await job());
        return times.slice(1);
      },
    };
    for (const [situation, measure] of Object.entries(situations)) {
      console.log(`${situation}:`);
      const turnOf = ({ machine, job }) => measure(machine, job).finally(() => endKeeper(machine));
      const contenders = Object.fromEntries(machines.map((entry) => [entry.label, () => turnOf(entry)]));
      compare(await inTurns(contenders, { turns: 5, warmUp: 0 }), "ms", 0);
    }
  });
