import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { RAN_ONCE, startGatedJob } from "../support/gated-job.ts";
import { until } from "../support/programs.ts";
import { HOUR_MS, shiftedClock } from "../support/shifted-clock.ts";
import { startWorld } from "../support/test-world.ts";

const QUICK_HEARTBEAT = { env: { FARHAND_HEARTBEAT_SECONDS: "0.6" } };
const untilOffline = (world) => until(async () => !(await world.isOnline("laptop")));

test("a command runs once and reports once across a cut link, a killed brain and a killed daemon", async () => {
  const world = await startWorld();
  const laptop = await world.addMachine();
  const job = await startGatedJob(world, laptop);

  laptop.relay.cut();
  await untilOffline(world);
  laptop.relay.restore();
  await until(() => world.isOnline("laptop"));
  await world.killBrain();
  await laptop.daemon.kill("SIGKILL");
  await job.finish();
  await world.startBrain();
  expect(await world.isOnline("laptop")).toBe(false);
  expect((await job.view()).state).toBe("running");
  await laptop.startDaemon();

  expect(await job.ended()).toMatchObject(RAN_ONCE);
  expect((await world.get("/v1/jobs")).items).toHaveLength(1);
});

test("both ends drop a link that has frozen, and an offer caught in it runs once", async () => {
  const world = await startWorld(QUICK_HEARTBEAT);
  const laptop = await world.addMachine();

  laptop.relay.freeze();
  const job = await startGatedJob(world, laptop, { away: true });
  await untilOffline(world);
  await until(() => laptop.daemon.stderr.includes("the brain has gone silent"));
  laptop.relay.restore();
  await job.finish();

  expect(await job.ended()).toMatchObject(RAN_ONCE);
});

test("a suspended daemon shows offline, and its work resumes when it continues", async () => {
  const world = await startWorld(QUICK_HEARTBEAT);
  const laptop = await world.addMachine();
  const job = await startGatedJob(world, laptop);

  laptop.daemon.signal("SIGSTOP");
  await untilOffline(world);
  await job.finish();
  laptop.daemon.signal("SIGCONT");

  expect(await job.ended()).toMatchObject(RAN_ONCE);
});

test.runIf(process.env.THOROUGH)(
  "a daemon whose clock is an hour behind outlasts five restarts and an error page, identity intact",
  async () => {
    const world = await startWorld();
    const laptop = await world.addMachine("laptop", { env: shiftedClock(-HOUR_MS) });
    const identity = () => readFileSync(join(laptop.home, "daemon", "identity.json"), "utf8");
    const before = identity();
    const job = await startGatedJob(world, laptop);

    laptop.relay.serve("HTTP/1.1 502 Bad Gateway\r\nContent-Type: text/html\r\n\r\n<html>Bad Gateway</html>");
    const { connections } = laptop.relay;
    await until(() => laptop.relay.connections >= connections + 2);
    laptop.relay.restore();
    for (const signal of ["SIGKILL", "SIGTERM", "SIGKILL", "SIGINT", "SIGKILL"]) {
      await world.killBrain(signal);
      await world.startBrain();
    }
    await job.finish();

    expect(await job.ended()).toMatchObject(RAN_ONCE);
    expect(identity()).toBe(before);
  },
);

test("after a clock jump the daemon dials again without waiting for a heartbeat, and its new link wins", async () => {
  const world = await startWorld({ env: { FARHAND_HEARTBEAT_SECONDS: "60" } });
  const laptop = await world.addMachine("laptop", { env: shiftedClock(0) });
  const { connections } = laptop.relay;

  laptop.relay.freeze();
  laptop.daemon.signal("SIGUSR2");
  await until(() => laptop.relay.connections > connections);
  laptop.relay.restore();

  expect(await laptop.run("echo awake")).toMatchObject({ output: "awake\n" });
  expect(laptop.daemon.stderr).toContain("the clock jumped");
});

test("for an offline machine, jobs wait, a waiting one is stopped at once, and a running one on return", async () => {
  const world = await startWorld();
  const laptop = await world.addMachine();
  const running = await startGatedJob(world, laptop);
  await laptop.killDaemon();
  const waiting = await startGatedJob(world, laptop, { away: true });
  const withdrawn = await startGatedJob(world, laptop, { away: true });

  expect(await world.post(`/v1/jobs/${withdrawn.id}/stop`)).toMatchObject({ state: "stopped" });
  expect(await world.post(`/v1/jobs/${running.id}/stop`)).toMatchObject({ state: "running", stopping: true });
  expect(await waiting.view()).toMatchObject({ state: "queued" });
  await world.killBrain();
  await world.startBrain();
  await laptop.startDaemon();
  await waiting.finish();

  expect(await running.ended()).toMatchObject({ state: "stopped", output: expect.stringMatching(/^before\n/) });
  expect(await waiting.ended()).toMatchObject(RAN_ONCE);
  expect(withdrawn.runs()).toBe(0);
});
