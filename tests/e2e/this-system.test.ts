/** What must work on every system that Farhand is built for, in a way that asks nothing of the shell. */
import { expect, onTestFinished, test } from "vitest";
import { startWorld } from "../support/test-world.ts";

async function pairedLaptop(options) {
  const world = await startWorld();
  const laptop = await world.addMachine("laptop", { pairArgs: ["--allow-unconfined"], ...options });
  return { world, laptop };
}

test("a command runs on pipes and on a terminal, and the doctor finds the link sound", async () => {
  const { laptop } = await pairedLaptop({});
  for (const pty of [false, true]) {
    expect(await laptop.run("echo hello", { pty })).toMatchObject({
      exitCode: 0,
      output: expect.stringContaining("hello"),
    });
  }
  const { items } = JSON.parse((await laptop.cli("doctor", "--json")).stdout);
  expect(items.map(({ check }) => check)).toEqual([
    "link",
    "clock",
    "policy",
    "sandbox",
    "keychain",
    "PATH",
    "service",
  ]);
  expect(items.filter(({ state }) => state === "fail")).toEqual([]);
});

// It registers a service with the account's own launchd or Task Scheduler, so it is for throwaway machines only.
test.runIf(process.env.USE_REAL_SERVICE_MANAGER)("the service installs, restarts and uninstalls", async () => {
  const { laptop } = await pairedLaptop({ run: false });
  onTestFinished(() => laptop.cli("uninstall"));
  for (const command of ["install", "restart", "stop", "start"])
    expect(await laptop.cli(command)).toMatchObject({ code: 0 });
  expect(await laptop.run("echo hello")).toMatchObject({ exitCode: 0 });
  expect(await laptop.cli("uninstall")).toMatchObject({ code: 0 });
  expect(JSON.parse((await laptop.cli("status", "--json")).stdout)).toMatchObject({ running: false, service: null });
});
