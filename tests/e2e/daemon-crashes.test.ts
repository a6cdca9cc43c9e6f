import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { hostPids, isAlive } from "../support/programs.ts";
import { startDaemon, startLinked } from "../support/test-brain.ts";

const UNTIL_GO = "until test -e go; do sleep 0.02; done";

async function running(brain, line, fields) {
  const id = brain.start(line, fields);
  await expect.poll(() => brain.report(id).state).toBe("RUNNING");
  return id;
}

test("a command that ends while the daemon is dead runs once and is reported on its return", async () => {
  const { brain, machine, daemon } = await startLinked();
  const line = `echo x >> count; ${UNTIL_GO}; echo done; exit 5`;
  const id = await running(brain, line);
  const [keeper] = machine.keeperPids();
  await daemon.kill("SIGKILL");
  writeFileSync(join(machine.workspace, "go"), "");
  await expect.poll(() => isAlive(keeper)).toBe(false);

  await startDaemon(brain, machine);
  brain.offer("command", { line }, { id });
  expect(await brain.ended(id)).toMatchObject({ state: "EXITED", exitCode: 5, text: "done\n" });
  expect(readFileSync(join(machine.workspace, "count"), "utf8")).toBe("x\n");
});

test("a new daemon types into and stops the commands of the one before", async () => {
  const { brain, machine, daemon } = await startLinked();
  const jobId = await running(brain, "cat", { takesInput: true });
  expect((await daemon.kill("SIGTERM")).code).toBe(0);
  await startDaemon(brain, machine);
  expect((await brain.run("echo new")).text).toBe("new\n");
  brain.offer("input", { jobId, data: Buffer.from("still here") });
  await expect.poll(() => brain.report(jobId).text).toBe("still here");
  brain.cancel(jobId);
  expect((await brain.ended(jobId)).state).toBe("STOPPED");
});

test.each(["alive", "dead"])("a killed keeper's job is lost only once its tree is gone (daemon %s)", async (state) => {
  const { brain, machine, daemon } = await startLinked();
  const id = await running(brain, "trap '' TERM; (setsid sleep 60 & echo $!); echo $$; sleep 60");
  await expect.poll(() => brain.report(id).text).toMatch(/^\d+\n\d+\n$/);
  const tree = hostPids(brain.report(id).text.trim().split("\n").map(Number), machine.workspace);
  if (state === "dead") await daemon.kill("SIGKILL");
  process.kill(machine.keeperPids()[0], "SIGKILL");
  if (state === "dead") await startDaemon(brain, machine);

  const report = await brain.ended(id);
  expect(report.state).toBe("LOST");
  expect(tree.map(isAlive)).toEqual([false, false]);
  expect((await brain.run("true")).exitCode).toBe(0);
});

test("a job that reaches a keeper just as it goes is run by the next", async () => {
  const { brain, machine } = await startLinked();
  await brain.run("true");
  const [keeper] = machine.keeperPids();
  process.kill(keeper, "SIGSTOP");
  const id = brain.start("echo once");
  await expect.poll(() => brain.report(id).state).toBe("ACCEPTED");
  process.kill(keeper, "SIGKILL");
  expect(await brain.ended(id)).toMatchObject({ exitCode: 0, text: "once\n" });
});

test("jobs that were waiting at a restart don't start before the brain can cancel them", async () => {
  const { brain, machine, daemon } = await startLinked();
  writeFileSync(join(machine.home, "policy.toml"), `workspaces = ["${machine.workspace}"]\nmax_jobs = 1`);
  await running(brain, UNTIL_GO);
  const [unwanted, wanted] = [brain.start("touch unwanted"), brain.start("true")];
  await expect.poll(() => brain.report(wanted).state).toBe("ACCEPTED");
  await daemon.kill("SIGKILL");
  writeFileSync(join(machine.workspace, "go"), "");
  await expect.poll(machine.keeperPids).toEqual([]);

  // The first link ends at once, so the time for cancels never runs out. A later job shows that the others could have run.
  brain.answerHello = () => {
    brain.welcome();
    brain.start("touch later");
    brain.hangUp();
    brain.answerHello = brain.hangUp;
  };
  await startDaemon(brain, machine);
  await expect.poll(() => existsSync(join(machine.workspace, "later"))).toBe(true);
  brain.answerHello = () => {
    brain.welcome();
    brain.cancel(unwanted);
  };
  expect((await brain.ended(wanted)).state).toBe("EXITED");
  expect(existsSync(join(machine.workspace, "unwanted"))).toBe(false);
});

test("an idle keeper exits within 30 s, and the next job gets a new one", async () => {
  const { brain, machine } = await startLinked();
  await brain.run("true");
  await expect.poll(machine.keeperPids, { timeout: 30_000, interval: 250 }).toEqual([]);
  expect((await brain.run("true")).exitCode).toBe(0);
});
