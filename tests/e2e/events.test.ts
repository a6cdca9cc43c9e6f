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

test("a webhook's Routers, one for each thread, are shown a note only once it is shared", async () => {
  const toml = '[sources.webhooks.alerts]\nsecret_env = "ALERTS_SECRET"\nrouters = "thread"\n';
  const world = await startWorld({ script: () => ({ text: "Seen." }), toml, env: { ALERTS_SECRET: HOOK_SECRET } });
  async function requestFor(id) {
    await sendHook(world, "", { id, text: `Alert ${id}.` }, { name: "alerts" });
    return until(() =>
      requestsOf(world, "router")
        .map((request) => JSON.stringify(request))
        .find((text) => text.includes(`Alert ${id}.`)),
    );
  }
  const [note] = (await world.farhand("note", "add", "The disk is small.")).stdout.match(/note_\w+/);
  expect(await requestFor("1")).not.toContain("The disk is small.");

  expect((await world.farhand("note", "share", note)).stdout).toContain("is shared");
  const second = await requestFor("2");
  expect(second).toContain("The disk is small.");
  expect(second).not.toContain("Alert 1.");
  expect(new Set((await world.farhand("session", "list")).stdout.match(/router_\w+/g)).size).toBe(2);

  const taken = await world.farhand("ask", "--thread", "webhook.alerts:3", "A private word.");
  expect(taken.stderr).toContain("is webhook.alerts's");
});
