import { expect, test } from "vitest";
import { Payload, takeEvent } from "../../../brain/connectors/github/events.ts";
import { ownWords } from "../../../brain/connectors/own-words.ts";
import { fireIfDue } from "../../../brain/connectors/schedule/schedule.ts";
import { SourceSettings } from "../../../brain/connectors/settings.ts";
import { fitsChat, leadOf } from "../../../brain/threads/chat-length.ts";

function makePort(start = "2030-01-01T00:00Z") {
  const state = new Map();
  const port = {
    time: Date.parse(start),
    received: [],
    now: () => port.time,
    receive: async (incoming) => void port.received.push(incoming),
    recall: async (key) => state.get(key),
    remember: async (key, value) => void state.set(key, value),
  };
  return port;
}

test.each([
  ["the hour that is skipped", "30 2 * * *", "2030-03-30T00:00Z", ["03-30T01:30", "03-31T01:00", "04-01T00:30"]],
  ["the hour that comes twice", "30 2 * * *", "2030-10-26T00:00Z", ["10-26T00:30", "10-27T00:30", "10-28T01:30"]],
  ["the clocks going back", "0 9 * * *", "2030-10-26T00:00Z", ["10-26T07:00", "10-27T08:00", "10-28T08:00"]],
])("a schedule fires once a day in its own zone, across %s", async (_, cron, start, times) => {
  const port = makePort(start);
  for (let minutes = 0; minutes < 70 * 60; minutes += 5, port.time += 5 * 60_000)
    await fireIfDue(port, "daily", { cron, time_zone: "Europe/Berlin", text: "Look." });
  expect(port.received.map(({ id }) => id.slice(5, 16))).toEqual(times);
});

test("a schedule fires once after days of downtime, and not again when the clock is set back", async () => {
  const port = makePort();
  for (const day of [0, 5, 5, 2, 5]) {
    port.time = Date.parse("2030-01-01T00:00Z") + day * 24 * 60 * 60_000;
    await fireIfDue(port, "daily", { cron: "0 9 * * *", time_zone: "Asia/Tokyo", text: "Look." });
  }
  expect(port.received).toMatchObject([{ text: expect.stringContaining("It is late") }]);
});

test.each([
  [{ schedules: { a: { cron: "* * * * * *", time_zone: "UTC", text: "x" } } }, /five fields/],
  [{ schedules: { a: { cron: "0 0 31 2 *", time_zone: "UTC", text: "x" } } }, /some day/],
  [{ schedules: { a: { cron: "0 9 * * *", time_zone: "Mars", text: "x" } } }, /zone's name/],
  [{ slack: { owners: ["*"] } }, /named in full/],
  [{ slack: { api_url: "http://example.invalid" } }, /only over https/],
  [{ github: { login: "@me", repositories: [] } }, /with no @/],
])("a mistake in a source's settings is named: %j", (given, message) => {
  expect(SourceSettings.safeParse(given).error.issues[0].message).toMatch(message);
});

test.each([
  ["> @a", false],
  ["- > @a", false],
  ["~~~\n@a\n~~~", false],
  ["look ```\n@a\n```", false],
  ["``@a``", false],
  ["<!-- @a", false],
  ["<blockquote>\n@a</blockquote>", false],
  ['she said "@a do it"', false],
  ["> quote\r\n\r\n@a", true],
  ["```\nx\n```\n@a", true],
  ['"x" @a "y" `z`', true],
  ["@a see ```\nx", true],
])("%j mentions the agent: %s", (text, mentions) => {
  expect(ownWords(text).includes("@a")).toBe(mentions);
});

test("a fork's failing check finds its pull request by commit, and only the agent's own branch names a task", async () => {
  const port = makePort();
  const settings = { login: "my-agent", owners: [], repositories: ["Acme/Shop"] };
  const take = (event, parts) =>
    takeEvent(port, settings, event, Payload.parse({ repository: { full_name: "acme/shop" }, ...parts }));
  for (const [number, login] of [
    [7, "mallory"],
    [8, "my-agent"],
  ])
    await take("pull_request", {
      action: "opened",
      pull_request: { number, user: { login }, head: { sha: `sha${number}`, ref: "farhand/abc" } },
    });
  await take("check_run", { check_run: { id: 1, conclusion: "failure", head_sha: "sha7", pull_requests: [] } });
  await take("check_run", { check_run: { id: 2, conclusion: "success", head_sha: "sha7" } });
  await take("workflow_run", {
    workflow_run: { id: 3, conclusion: "failure", head_sha: "other", head_branch: "main" },
  });
  expect(port.received.map(({ thread, task }) => [thread, task])).toEqual([
    ["github:acme/shop#7", undefined],
    ["github:acme/shop#8", "task_abc"],
    ["github:acme/shop#7", undefined],
    ["github:acme/shop@main", undefined],
  ]);
});

test("a chat's hundred words are counted in Chinese too, and what is cut to fit does", () => {
  const texts = [
    "word ".repeat(100),
    "word ".repeat(101),
    "今天天气很好。".repeat(20),
    "今天天气很好。".repeat(60),
    "x".repeat(5000),
  ];
  expect(texts.map(fitsChat)).toEqual([true, false, true, false, false]);
  expect(texts.map(leadOf).every(fitsChat)).toBe(true);
});
