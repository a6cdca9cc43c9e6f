import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, gate, start } from "../support/scripts.ts";

const SHOP = "git init -q shop; cd shop; echo a > a.txt";
const CHECKPOINT = 'cd "$FARHAND_HOME"/folders/*/.checkpoint';

/** Kills the keeper while a job runs that `release` would let go on. Gives the states of the jobs with that summary. */
async function crashDuring({ world, laptop }, summary, release) {
  const jobs = async () => (await world.get("/v1/jobs")).items.filter((job) => job.summary === summary).reverse();
  await until(async () => (await jobs()).some(({ state }) => state === "running"));
  for (const pid of laptop.keeperPids()) process.kill(pid, "SIGKILL");
  release();
  return async () => (await jobs()).map(({ state }) => state);
}

describe.skipIf(!canSandbox)("when the keeper is killed", () => {
  test("preparing, listing and applying are each tried again, and the change arrives once", async () => {
    const project =
      await startProject(`${SHOP}; echo 'a.txt filter=slow' > .gitattributes; git add -A; git commit -qm first
      git config filter.slow.clean "while [ -e '$PWD/../hold' ]; do sleep 0.05; done; cat"; touch ../hold`);
    const { begin, sh } = project;
    const wait = gate();
    const task = await begin({ folder: "shop" }, start("echo b >> a.txt"), () => wait.opened.then(done));
    await until(() => sh('ls "$FARHAND_HOME"/folders/*/shop/a.txt || true'));
    const preparing = await crashDuring(project, "Prepare the task's folder", () => sh("rm hold"));
    await until(() => task.news().length === 2);
    expect(await preparing()).toEqual(["lost", "exited"]);

    // The program waits for ever when it opens one of these pipes.
    sh(`${CHECKPOINT}; mkfifo earlier.patch`);
    wait.open();
    const listing = await crashDuring(project, "Find the task's changes", () => sh(`${CHECKPOINT}; rm earlier.patch`));
    await task.ended();
    expect(await listing()).toEqual(["lost", "exited"]);

    sh(`${CHECKPOINT}; mkfifo outcome.json`);
    const applied = task.cli("apply");
    const applying = await crashDuring(project, "Apply the task's changes", () => sh(`${CHECKPOINT}; rm outcome.json`));
    expect(await applied).toMatchObject({ code: 0, stdout: expect.stringContaining("uncommitted") });
    expect(await applying()).toEqual(["lost", "exited"]);
    expect(sh("cat a.txt", "shop")).toBe("a\nb\n");
  });

  test("the project's setup script is not run again, and the Worker is told", async () => {
    const project = await startProject(`${SHOP}; mkdir .farhand; echo 'sleep 600' > .farhand/setup`);
    const task = await project.begin({ folder: "shop" });
    const setups = await crashDuring(project, ".farhand/setup", () => {});
    await task.ended();
    expect(await setups()).toEqual(["lost"]);
    expect(task.news()[0]).toMatch(/setup script failed.*\n.*was lost/);
  });
});

test.skipIf(!canSandbox)("a task whose folder meets a full disk waits for room", async () => {
  const { begin, laptop, world } = await startProject(`${SHOP}; head -c 9000000 /dev/zero > large`);
  await laptop.run("true");
  const limitFiles = (bytes) => {
    for (const pid of laptop.keeperPids()) execFileSync("prlimit", ["--pid", String(pid), `--fsize=${bytes}:`]);
  };
  limitFiles(8_000_000);
  const task = await begin({ folder: "shop" }, start("cat a.txt"));
  await until(async () => (await world.get("/v1/jobs")).items.some(({ chore, endedAt }) => chore && endedAt));
  limitFiles("unlimited");
  await task.ended();
  expect(task.news()[1]).toMatch(/code 0]\na$/);
  const preparing = (await world.get("/v1/jobs")).items.filter(({ summary }) => summary.startsWith("Prepare"));
  expect(preparing.length).toBeGreaterThan(1);
});
