import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { done, heardBy, requestsOf, routerDoes } from "../support/scripts.ts";
import { OLIVE, STRANGER, startTelegram, TELEGRAM_ENV } from "../support/services/telegram.ts";
import { calls, startWorld } from "../support/test-world.ts";

test("an account that is paired by a code is the owner's across a crash, gets a task's file, and can be unpaired", async () => {
  const telegram = await startTelegram();
  const router = routerDoes(({ kind, thread, text }) =>
    kind === "Task" ? [["reply", { thread, text }]] : [["delegate", { title: "Chart", brief: "Send it.", thread }]],
  );
  const worker = ({ news }) => (news.includes("[Task:") ? calls(["send", { path: "chart.png" }]) : done("Sent."));
  const script = (about) => (about.role === "router" ? router(about) : worker(about));
  const world = await startWorld({ script, toml: telegram.toml, env: TELEGRAM_ENV });
  const laptop = await world.addMachine("laptop");
  writeFileSync(join(laptop.workspace, "chart.png"), "A chart");
  const sent = () => telegram.posts.map(({ chat_id, text, caption }) => `${chat_id}: ${text ?? caption}`);

  await telegram.say(OLIVE, "Too early.");
  const link = new URL((await world.farhand("source", "pair", "telegram")).stdout);
  expect(link.origin + link.pathname).toBe("https://t.me/olives_bot");
  for (const account of [OLIVE, STRANGER]) await telegram.say(account, `/start ${link.searchParams.get("start")}`);
  await telegram.say(STRANGER, "Me too.");
  await expect.poll(() => world.replies(`telegram:${OLIVE}`)).toEqual([expect.stringContaining("is paired")]);

  // The message is stored, and the brain dies before Telegram learns of that.
  telegram.refuse = (_method, { offset }) => offset > telegram.lastUpdate && [502, {}];
  telegram.queue(OLIVE, { text: "Send me the chart." });
  await expect.poll(() => world.replies(`telegram:${OLIVE}`)).toContainEqual(expect.stringMatching(/Sent\.$/));
  await world.killBrain();
  telegram.refuse = () => undefined;
  await world.startBrain();
  await until(() => telegram.waiting.length === 0);
  expect(sent()).toEqual([
    expect.stringMatching(/^11: This chat/),
    expect.stringMatching(/^11: "Chart" has a file/),
    expect.stringMatching(/^11: .* is done:\nSent/),
  ]);
  expect(await telegram.posts[1].photo.text()).toBe("A chart");

  expect((await world.farhand("source", "unpair", "telegram")).stdout).toBe("Unpaired 11.\n");
  await telegram.say(OLIVE, "Too late.");
  expect(
    requestsOf(world, "router")
      .flatMap(heardBy)
      .map(({ text }) => text),
  ).toEqual(["Send me the chart."]);
  await world.farhand("task", "steer", (await world.tasks())[0].id, "Once more.");
  await expect.poll(() => world.replies()).toContainEqual(expect.stringMatching(/Sent\.$/));
  expect(sent()).toHaveLength(3);
  expect(world.brain.stderr).not.toContain("secret-part");
});
