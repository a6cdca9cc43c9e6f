import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { RAN_ONCE, startGatedJob } from "../support/gated-job.ts";
import { until } from "../support/programs.ts";
import { startWorld } from "../support/test-world.ts";
import { ON_SQLITE } from "../support/world.ts";

test("after a restore nothing runs twice, what never started is withdrawn, later jobs are adopted, and what was revoked stays so", async () => {
  const world = await startWorld({ env: ON_SQLITE });
  const [laptop, desktop] = await Promise.all([world.addMachine(), world.addMachine("desktop", { run: false })]);
  const running = await startGatedJob(world, laptop);
  await laptop.killDaemon();
  const ranSince = await startGatedJob(world, laptop, { away: true });
  const neverRan = await startGatedJob(world, desktop, { away: true });
  await world.addMachine("stolen", { run: false });
  const [leaked, kept] = [
    await world.farhand("token", "create", "leaked"),
    await world.farhand("token", "create", "kept"),
  ];
  expect(await world.farhand("backup", "saved")).toMatchObject({ code: 0 });
  await Promise.all([world.farhand("token", "revoke", "leaked"), world.farhand("machine", "revoke", "stolen")]);
  await laptop.startDaemon();
  await ranSince.finish();
  await ranSince.ended();
  const later = await startGatedJob(world, laptop);

  expect((await world.farhand("restore", "saved")).stderr).toContain("already running");
  await world.killBrain();
  expect((await world.farhand("restore", "saved")).stdout).toContain("Jobs open in it: 3");
  await world.startBrain();
  const machinesFor = ({ stdout }) =>
    world.request("GET", "/v1/machines", undefined, { authorization: `Bearer ${stdout.trim()}` });
  expect((await machinesFor(leaked)).status).toBe(401);
  expect((await machinesFor(kept)).body.items.map(({ name }) => name).sort()).toEqual(["desktop", "laptop"]);
  await desktop.startDaemon();
  await until(async () => (await world.request("GET", `/v1/jobs/${later.id}`)).status === 200);
  await Promise.all([running.finish(), later.finish()]);

  expect(await running.ended()).toMatchObject(RAN_ONCE);
  expect(await ranSince.ended()).toMatchObject(RAN_ONCE);
  expect(await later.ended()).toMatchObject({ ...RAN_ONCE, kind: "adopted" });
  expect(await neverRan.ended()).toMatchObject({ state: "expired", runs: 0 });
});

test("`restore --external` applies rule 10 to a database that was put back by hand", async () => {
  const world = await startWorld({ env: ON_SQLITE });
  const desktop = await world.addMachine("desktop", { run: false });
  const job = await startGatedJob(world, desktop, { away: true });
  expect((await world.farhand("restore", "--external")).stderr).toContain("already running");
  await world.killBrain();
  expect((await world.farhand("restore")).stderr).toContain("Name a backup");
  expect((await world.farhand("restore", "--external")).stdout).toContain("Jobs open in it: 1");
  await world.startBrain();
  await desktop.startDaemon();
  expect(await job.ended()).toMatchObject({ state: "lost", runs: 0 });
});

test("a backup overwrites no file, and a file that is no backup changes nothing", async () => {
  const world = await startWorld({ env: ON_SQLITE });
  await world.say("remember me");
  await world.killBrain();
  writeFileSync(join(world.server.workspace, "notes"), "not a database, though long enough to be one");
  writeFileSync(join(world.server.workspace, "empty"), "");

  expect((await world.farhand("backup", "notes")).stderr).toContain("exists already");
  expect((await world.farhand("backup", "no/folder")).stderr).toContain("Can't save to no/folder");
  for (const file of ["notes", "empty", "missing"])
    expect(await world.farhand("restore", file)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Nothing was changed"),
    });

  await world.startBrain();
  expect((await world.get("/v1/threads/main/messages")).items[0].text).toBe("remember me");
});
