import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { done, gate, plainRouter, requestsOf, start, untilFile, workerSays } from "../support/scripts.ts";
import { calls, startWorld } from "../support/test-world.ts";

const stateOf = async (world) => (await world.tasks())[0]?.state;

test("a task carries on through a sleep and a kill of each program, and its command runs once", async () => {
  const script = workerSays(start(`echo x >> count; ${untilFile("go")}; echo finished`), ({ news }) =>
    done(news.split("\n").at(-1)),
  );
  const world = await startWorld({ script, api: "deepseek", thinking: true, env: { FARHAND_HEARTBEAT_SECONDS: "1" } });
  const laptop = await world.addMachine();
  const asking = world.start(["ask", "count", "--wait"]);
  await until(() => existsSync(join(laptop.workspace, "count")));

  laptop.daemon.signal("SIGSTOP");
  await expect.poll(() => stateOf(world)).toBe("waiting_machine");
  laptop.daemon.signal("SIGCONT");
  await expect.poll(() => stateOf(world)).toBe("working");
  await world.killBrain();
  await laptop.daemon.kill("SIGKILL");
  writeFileSync(join(laptop.workspace, "go"), "");
  await world.startBrain();
  await laptop.startDaemon();

  const { code, stdout } = await asking.finished;
  expect(code).toBe(0);
  expect(stdout.split("\n").filter((line) => !line.includes("is waiting for"))).toEqual([
    "On it.",
    "It is done: finished",
    "",
  ]);
  expect(readFileSync(join(laptop.workspace, "count"), "utf8")).toBe("x\n");
  expect(requestsOf(world, "worker")).toHaveLength(2);
});

test("a message accepted just before the brain is killed mid-call is handled once", async () => {
  const never = gate();
  const script = (request) => (world.model.requests.length === 1 ? never.opened : workerSays(done())(request));
  const world = await startWorld({ script });
  await world.addMachine();
  const message = await world.say("tidy up");
  await until(() => world.model.requests.length === 1);
  await world.killBrain();
  await world.startBrain();

  expect(await world.outcome(message)).toBe("settled");
  expect(await world.tasks()).toMatchObject([{ state: "done" }]);
  expect((await world.replies()).filter((text) => !text.includes("is waiting for"))).toEqual([
    "On it.",
    "It is done: Finished.",
  ]);
});

test("a task for an offline machine says so once, costs nothing, and runs nowhere else", async () => {
  const worker = workerSays(start("touch ran"), done());
  const script = (request) =>
    request.role === "router" ? plainRouter(request, { machine: "laptop" }) : worker(request);
  const world = await startWorld({ script });
  const [laptop, desktop] = await Promise.all([
    world.addMachine("laptop", { run: false }),
    world.addMachine("desktop"),
  ]);
  const message = await world.say("touch it");
  await expect.poll(() => world.replies()).toContain("On it.");
  await world.killBrain();
  await world.startBrain();
  await desktop.run("true");

  expect(await stateOf(world)).toBe("waiting_machine");
  expect(world.model.requests).toHaveLength(1);

  await laptop.startDaemon();
  expect(await world.outcome(message)).toBe("settled");
  expect(await world.replies()).toEqual([
    expect.stringContaining("waiting for laptop, which is offline"),
    "On it.",
    "It is done: Finished.",
  ]);
  expect([laptop, desktop].map(({ workspace }) => existsSync(join(workspace, "ran")))).toEqual([true, false]);
});

test("a folder that doesn't exist is named to the Worker, and nothing runs in its place", async () => {
  const worker = workerSays(start("touch ran"), ({ news }) => calls(["report", { status: "failed", text: news }]));
  const script = (request) => (request.role === "router" ? plainRouter(request, { folder: "shoop" }) : worker(request));
  const world = await startWorld({ script });
  const laptop = await world.addMachine();
  await world.outcome(await world.say("go"));

  expect(await world.tasks()).toMatchObject([{ state: "failed", note: expect.stringContaining('no folder "shoop"') }]);
  expect(existsSync(join(laptop.workspace, "ran"))).toBe(false);
});

test("a Worker is told when a job is lost, and nothing reruns it", async () => {
  const world = await startWorld({
    script: workerSays(start(`echo x >> count; ${untilFile("never")}`), ({ news }) => done(news)),
  });
  const laptop = await world.addMachine();
  const message = await world.say("go");
  await until(() => existsSync(join(laptop.workspace, "count")));
  process.kill(laptop.keeperPids()[0], "SIGKILL");
  await world.outcome(message);

  expect((await world.tasks())[0].note).toContain("was lost: it may or may not have run");
  expect(readFileSync(join(laptop.workspace, "count"), "utf8")).toBe("x\n");
});

test("revoking a machine fails its tasks, and their threads hear of it", async () => {
  const world = await startWorld({ script: workerSays() });
  await world.addMachine("laptop", { run: false });
  const message = await world.say("go");
  await expect.poll(() => stateOf(world)).toBe("waiting_machine");
  await world.farhand("machine", "revoke", "laptop");

  expect(await world.outcome(message)).toBe("settled");
  expect((await world.replies()).at(-1)).toBe("It failed: Its machine, laptop, was revoked.");
});
