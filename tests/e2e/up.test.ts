import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { RAN_ONCE, startGatedJob } from "../support/gated-job.ts";
import { isAlive, until } from "../support/programs.ts";
import { makeWorld, ON_SQLITE } from "../support/world.ts";

async function freshWorld(options = {}) {
  const world = await makeWorld(options);
  onTestFinished(world.close);
  async function up(...args) {
    const brain = await world.startBrain({}, ["up", ...args]);
    await until(() => brain.stdout.includes("Farhand is up"));
    await until(() => world.isOnline("local"));
  }
  const read = (name) => readFileSync(join(world.server.home, "daemon", name), "utf8");
  return { world, up, identity: () => read("identity.json"), daemonPid: () => Number(read("daemon.lock.pid")) };
}

test("`up` pairs this computer once, restarts its daemon, and leaves none behind however it ends", async () => {
  const { world, up, identity, daemonPid } = await freshWorld();
  await up();
  const paired = identity();
  const job = await startGatedJob(world, { name: "local", workspace: world.server.workspace });

  const killed = daemonPid();
  process.kill(killed, "SIGKILL");
  await until(async () => ![0, killed].includes(daemonPid()) && (await world.isOnline("local")));
  await world.killBrain("SIGKILL");
  await until(() => !isAlive(daemonPid()));

  const other = join(world.server.root, "other work");
  mkdirSync(other);
  await up("--workspace", other);
  await job.finish();
  expect(await job.ended()).toMatchObject(RAN_ONCE);
  expect(await world.farhand("run", "local", "--", "pwd")).toMatchObject({ stdout: `${other}\n` });
  expect(identity()).toBe(paired);
  expect(await world.killBrain("SIGINT")).toMatchObject({ code: 0 });
  expect(isAlive(daemonPid())).toBe(false);
});

test("`up` starts the brain and the Watchdog again when they die, and ends them with itself", async () => {
  const { world, up } = await freshWorld({ env: ON_SQLITE });
  await up();
  const pidOf = (lock) => Number(readFileSync(join(world.server.home, "brain", `${lock}.pid`), "utf8"));
  await until(async () => (await world.get("/v1/watchdog")).running);
  await expect.poll(() => world.brain.stdout).toMatch(/http:\/\/127.0.0.1:\d+\/#sign-in=\S{32}/);
  for (const lock of ["lock", "watchdog.lock"]) {
    const killed = pidOf(lock);
    process.kill(killed, "SIGKILL");
    await until(() => ![0, killed].includes(pidOf(lock)));
  }
  await until(() => world.isOnline("local").catch(() => false));
  expect(await world.killBrain("SIGTERM")).toMatchObject({ code: 0 });
  expect(["lock", "watchdog.lock"].map(pidOf).filter(isAlive)).toEqual([]);
});

test("a daemon that is still starting when `up` is killed ends too", async () => {
  const { world, daemonPid } = await freshWorld();
  const { pid } = await world.startBrain({}, ["up"]);
  const children = () => spawnSync("ps", ["-A", "-o", "ppid=,args="], { encoding: "utf8" }).stdout;
  await until(() => new RegExp(`^ *${pid} .* run --brain`, "m").test(children()));
  // The daemon shares the pipes of `up`, so they close only when it has gone.
  await world.killBrain("SIGKILL");
  await expect.poll(() => isAlive(daemonPid())).toBe(false);
});

test.runIf(process.env.THOROUGH)(
  "a revoked `local` stays revoked when `up` restarts, and the printed command pairs it again",
  async () => {
    const { world, up } = await freshWorld();
    await up();
    await world.farhand("machine", "revoke", "local");
    await world.killBrain("SIGTERM");
    const brain = await world.startBrain({}, ["up"]);
    await until(() => brain.stdout.includes("Farhand is up"));
    expect((await world.get("/v1/machines")).items).toEqual([]);

    const [, options] = /was revoked[\s\S]*farhand-daemon pair "\$\(farhand machine invite\)" (.*)/.exec(brain.stdout);
    const invite = (await world.farhand("machine", "invite")).stdout.trim();
    expect(await world.server.start("farhand-daemon", ["pair", invite, ...options.split(" ")]).finished).toMatchObject({
      code: 0,
    });
    await world.killBrain("SIGTERM");
    await up();
  },
);

test("`up` names a workspace that doesn't exist", async () => {
  const { world } = await freshWorld();
  expect(await world.farhand("up", "--workspace", "no-such-shop")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no-such-shop"),
  });
});
