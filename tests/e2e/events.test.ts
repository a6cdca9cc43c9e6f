import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { heardBy, requestsOf } from "../support/scripts.ts";
import { HOOK_SECRET, sendHook } from "../support/services/github.ts";
import { DAY_MS, shiftedClock } from "../support/shifted-clock.ts";
import { startWorld } from "../support/test-world.ts";

const TOML = `
[sources.webhooks.alerts]
secret_env = "ALERTS_SECRET"
[sources.webhooks.logs]
secret_env = "ALERTS_SECRET"
mode = "candidate"
[sources.schedules.morning]
cron = "${new Date().getUTCMinutes()} ${(new Date().getUTCHours() + 12) % 24} * * *"
time_zone = "UTC"
text = "Wish me a good morning."
[triggers]
batch_seconds = 0
`;

test("a signed webhook and a schedule that was slept through each reach the owner once, and a candidate doesn't", async () => {
  function script(request) {
    const [heard] = heardBy(request);
    if (request.tools.length === 0) return { text: `${heard.id}: act: the owner wants all` };
    return { text: heard ? (heard.id ? `${heard.id}: routine` : `Note: ${heard.text.split("\n")[0]}`) : "" };
  }
  const world = await startWorld({ script, toml: TOML, env: { ALERTS_SECRET: HOOK_SECRET } });
  const send = (name, body, options) => sendHook(world, "", body, { name, ...options });
  const alert = { id: "1", text: "The disk is full." };
  expect([
    await send("alerts", alert),
    await send("alerts", alert),
    await send("logs", { id: "1", text: "Rotated." }),
  ]).toEqual([202, 202, 202]);
  expect([
    await send("alerts", alert, { signature: "sha256=0" }),
    await send("other", alert),
    await send("alerts", {}),
  ]).toEqual([401, 401, 400]);
  await until(async () => (await world.farhand("triggers")).stdout.match(/Rotated\. +dropped +The Router: routine/));
  writeFileSync(join(world.server.home, "farhand.toml"), `${TOML}policy = "Tell me all."`);
  expect((await world.farhand("triggers", "--try")).stdout).toMatch(/Rotated\. +dropped +act +the owner wants all/);

  await world.killBrain();
  await world.startBrain(shiftedClock(3 * DAY_MS));
  await expect.poll(world.replies).toEqual(["Note: The disk is full.", "Note: Wish me a good morning."]);
  expect(requestsOf(world, "router")).toHaveLength(3);
  expect((await world.farhand("sources")).stdout).toMatch(/schedule.morning +none/);

  await world.killBrain();
  await expect(world.startBrain({ ALERTS_SECRET: "" })).rejects.toThrow(
    "[sources.webhooks.alerts] needs ALERTS_SECRET",
  );
});
