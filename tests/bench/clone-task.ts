/** What a task in a clone waits for: each job in a large workspace, and its folder in a large repository. */
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "../support/programs.ts";
import { addMachine, ask, inWorld } from "./direct.ts";
import { compare, inTurns, median, timed } from "./figures.ts";
import { makeLargeWorkspace } from "./large-workspace.ts";

const JOBS = 20;
const TRACKED = { files: 50_000, bytes: 1000 };
const IGNORED = { files: 20_000, bytes: 53_700 };
const FILES_IN_A_FOLDER = 100;

const call = (name, args) => ({ calls: [{ name, args }] });

/** A model that answers at once, and notes when. A message holds the arguments of `delegate`. */
function notingModel(jobs) {
  const times = { delegated: 0, steps: [] };
  function script({ role, news, turn }) {
    if (role === "worker") {
      times.steps[turn] = performance.now();
      return turn < jobs ? call("start", { command: "true" }) : call("report", { status: "done", text: "Done." });
    }
    const fields = /\[Message from the owner in thread \S+\]\n(\{.*)/.exec(news)?.[1];
    if (!fields) return { text: "" };
    Object.assign(times, { delegated: performance.now(), steps: [] });
    return call("delegate", { title: "Bench", brief: "Go.", ...JSON.parse(fields) });
  }
  return { script, times };
}

/** Runs a task until its folder has been removed. */
async function runTask(world, machine, folder) {
  const before = (await world.tasks()).length;
  (await ask(world, "/v1/messages", { text: JSON.stringify({ machine: machine.name, folder }) })).resume();
  const task = await until(async () => {
    const found = (await world.tasks())[before];
    return found?.endedAt && !found.place && found;
  }, 600_000);
  if (task.state !== "done") throw new Error(task.note);
}

/** The time from one request of a Worker to the next, with `true` run between them. */
export async function cloneJobs() {
  const { script, times } = notingModel(JOBS);
  await inWorld({ script }, async (world) => {
    const workspaces = {
      "One repository": { repositories: 1 },
      "500 repositories and 200,000 folders": { repositories: 500, folders: 200_000 },
    };
    const contenders = {};
    for (const [label, contents] of Object.entries(workspaces)) {
      const machine = await addMachine(world, `machine-${Object.keys(contenders).length}`);
      makeLargeWorkspace(machine.workspace, contents);
      contenders[label] = async () => {
        await runTask(world, machine, "project-0");
        return times.steps.slice(1).map((time, step) => time - times.steps[step]);
      };
    }
    compare(await inTurns(contenders, { turns: 5 }), "ms");
  });
}

function fill(folder, { files, bytes }) {
  const filler = randomBytes(bytes / 2).toString("hex");
  for (let index = 0; index < files; index++) {
    const parent = join(folder, `${Math.floor(index / FILES_IN_A_FOLDER)}`);
    mkdirSync(parent, { recursive: true });
    writeFileSync(join(parent, `${index}.txt`), `${index}\n${filler}\n`);
  }
}

/** The time from the Router's `delegate` to the Worker's first request. */
export async function cloneStart() {
  const { script, times } = notingModel(0);
  await inWorld({ script }, async (world) => {
    const machine = await addMachine(world, "laptop");
    const [large, small, worktree] = [
      join(machine.workspace, "large"),
      join(machine.workspace, "small"),
      join(machine.root, "worktree"),
    ];
    const identity = ["-c", "user.name=Owner", "-c", "user.email=owner@example.com", "-c", "gc.auto=0"];
    const git = (cwd, ...args) => execFileSync("git", [...identity, ...args], { cwd, env: machine.env });
    fill(join(large, "src"), TRACKED);
    fill(join(large, "build"), IGNORED);
    fill(small, { files: 1, bytes: 2 });
    writeFileSync(join(large, ".gitignore"), "build\n");
    for (const cwd of [large, small])
      for (const args of ["init -q", "add -A", "commit -qm Start", "gc -q"]) git(cwd, ...args.split(" "));

    const startIn = (folder) => async () => {
      execFileSync("sync");
      await runTask(world, machine, folder);
      return times.steps[0] - times.delegated;
    };
    const samples = await inTurns(
      {
        async "git worktree add"() {
          execFileSync("sync");
          const time = await timed(() => git(large, "worktree", "add", "-q", "--detach", worktree));
          rmSync(worktree, { recursive: true });
          git(large, "worktree", "prune");
          return time;
        },
        "A task in that repository": startIn("large"),
        "A task in a repository of one file": startIn("small"),
      },
      { turns: 7 },
    );
    compare(samples, "ms", 0);
    console.log(`The target: ${(1.5 * median(samples["git worktree add"]) + 500).toFixed(0)} ms`);
  });
}
