import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { setSecret } from "../support/test-secrets.ts";

test("another agent outlives the brain and the daemon, hears each message once, and can be sent back", async () => {
  const toml = `[presets.other]\nagent = "node agent.mjs"\nsecrets = ["API_KEY"]`;
  const { begin, world, laptop } = await startProject("git init -q shop", { toml });
  copyFileSync(new URL("../support/services/acp-agent.js", import.meta.url), join(laptop.workspace, "shop/agent.mjs"));
  await setSecret(laptop, "real_value_1234567890", "API_KEY", "--host", "api.example.invalid", "--store", "file");

  const task = await begin({ preset: "other", folder: "shop", brief: "WORK!" });
  const { id } = await until(task.view);
  const story = async () => (await world.get(`/v1/tasks/${id}/story`)).items;
  const worksOn = (word) => until(async () => (await story()).some(({ subject }) => subject === word));
  const steer = (text) => world.post(`/v1/tasks/${id}/steer`, { text });
  await worksOn("WORK!");

  await laptop.killDaemon();
  await steer("STATUS!");
  await world.killBrain();
  await world.startBrain();
  await laptop.startDaemon();
  await worksOn("STATUS!");
  expect((await task.view()).note).toBe("Heard STATUS! with farhand_placeholder");

  await steer("CRASH!");
  await expect.poll(task.view).toMatchObject({ state: "failed", changes: expect.anything() });
  expect((await task.view()).note).toMatch(/exited with code 3[\s\S]*Standard error/);

  await steer("FINISH!");
  await expect.poll(task.view).toMatchObject({ state: "done", note: expect.stringMatching(/^Heard FINISH!/) });
  await expect.poll(async () => (await task.cli("diff")).stdout).toContain("+WORK!\n+STATUS!\n+CRASH!\n+FINISH!\n");
  expect(task.requests()).toEqual([]);
});
