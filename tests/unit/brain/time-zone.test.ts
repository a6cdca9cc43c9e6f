import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { usageRoutes } from "../../../brain/api/routes/usage-routes.ts";
import { fireIfDue } from "../../../brain/connectors/schedule/schedule.ts";
import { recordInfo } from "../../../brain/machines/machines.ts";
import { changeTimeZone, noteClientZone } from "../../../brain/models/zone-change.ts";
import { ownersZone } from "../../../brain/store/time-zone.ts";
import { listTimers } from "../../../brain/triggers/timers.ts";
import { MachineInfoSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { instantOf, isTimeZone, nextMidnight } from "../../../common/zoned-time.ts";
import { does, says } from "../../support/agent-rig.ts";
import { onBothDatabases, startRig } from "../../support/test-rig.ts";

const LOS_ANGELES = "America/Los_Angeles";
const KATHMANDU = "Asia/Kathmandu";
/** Three of the rig's calls. */
const CAPS = { day: { usd: 1, tokens: 330 } };

const iso = (ms) => `${new Date(ms).toISOString().slice(0, 16)}Z`;

function call(rig, method, path, more = {}) {
  const route = usageRoutes.find((route) => route.method === method && route.path === path);
  return route.handle({ store: rig.store, change: rig.store.transact, caps: CAPS, ...more });
}
const choose = (rig, timeZone) => call(rig, "post", "/v1/time-zone", { body: { timeZone } });

async function usageOf(rig) {
  const { items, today } = await call(rig, "get", "/v1/usage", { query: { by: "day", days: 30, limit: 10 } });
  return { days: Object.fromEntries(items.map(({ key, calls }) => [key, calls])), counted: today.unpricedTokens };
}

async function sayAt(rig, ...times) {
  for (const time of times) {
    rig.clock.now = Date.parse(time);
    await rig.say("hi").then(rig.settle);
  }
}

test.each([
  ["an ordinary day", "2030-01-01T23:50Z", LOS_ANGELES, "2030-01-02T08:00Z"],
  ["a day of 23 hours", "2030-03-10T08:00Z", LOS_ANGELES, "2030-03-11T07:00Z"],
  ["a day of 25 hours", "2030-11-03T07:00Z", LOS_ANGELES, "2030-11-04T08:00Z"],
  ["a midnight that is skipped", "2030-03-09T20:00Z", "America/Havana", "2030-03-10T05:00Z"],
  ["a midnight that comes twice", "2030-11-02T20:00Z", "America/Havana", "2030-11-03T04:00Z"],
  ["UTC+5:45", "2030-01-01T18:15Z", KATHMANDU, "2030-01-02T18:15Z"],
  ["UTC+14", "2030-01-01T09:59Z", "Pacific/Kiritimati", "2030-01-01T10:00Z"],
])("a day ends at the zone's midnight: %s", (_, now, zone, end) => {
  expect(iso(nextMidnight(Date.parse(now), zone))).toBe(end);
});

test("a time that is skipped moves forward, and one that comes twice is the first", () => {
  expect(["2030-03-10T02:30", "2030-11-03T01:30"].map((clock) => iso(instantOf(clock, LOS_ANGELES)))).toEqual([
    "2030-03-10T10:30Z",
    "2030-11-03T08:30Z",
  ]);
  expect(["+05:45", "BST", "est", "Mars/Olympus", "", "UTC\n"].filter(isTimeZone)).toEqual([]);
});

test("the setting wins over a choice, that over the owner's clients, they over a machine, and that over the brain's computer", async () => {
  const rig = await startRig(() => says("Hello."));
  const zones = [];
  for (const change of [
    () => rig.store.transact((tx) => changeTimeZone(tx, { host: "Europe/Berlin" })),
    ...["Etc/UTC", "Europe/Paris", "Europe/Rome"].map(
      (timeZone) => () => rig.store.transact((tx) => recordInfo(tx, "m", create(MachineInfoSchema, { timeZone }))),
    ),
    () => noteClientZone(rig.store, KATHMANDU, false),
    () => noteClientZone(rig.store, "Asia/Tokyo", false),
    () => noteClientZone(rig.store, "Etc/UTC", true),
    () => noteClientZone(rig.store, "Mars", true),
    () => noteClientZone(rig.store, "Asia/Tokyo", true),
    () => choose(rig, LOS_ANGELES),
    () => noteClientZone(rig.store, KATHMANDU, true),
    () => choose(rig, null),
    () => rig.store.transact((tx) => changeTimeZone(tx, { setting: { zone: "UTC", place: "FARHAND_TIME_ZONE" } })),
  ])
    zones.push(await change().then(() => ownersZone(rig.store.db)));
  expect(zones).toEqual([
    ...["Europe/Berlin", "Europe/Berlin", "Europe/Paris", "Europe/Paris"],
    ...[KATHMANDU, KATHMANDU, KATHMANDU, KATHMANDU, "Asia/Tokyo"],
    ...[LOS_ANGELES, LOS_ANGELES, KATHMANDU, "UTC"],
  ]);
  await expect(choose(rig, KATHMANDU)).rejects.toThrow("Nothing was changed: FARHAND_TIME_ZONE");
  await expect(choose(rig, "Mars")).rejects.toThrow("not a time zone");
});

test.each([
  [KATHMANDU, "2030-01-02T09:00", "2030-01-01T17:45+05:45 Tue, Asia/Kathmandu", "2030-01-02T03:15Z"],
  [LOS_ANGELES, "2030-07-01T09:00:00", "2030-01-01T04:00-08:00 Tue", "2030-07-01T16:00Z"],
  [LOS_ANGELES, "2030-01-02T09:00+01:00", "-08:00", "2030-01-02T08:00Z"],
  [LOS_ANGELES, "2030-02-30T09:00", "-08:00", undefined],
])("in %s, a timer for %s goes by the owner's clock", async (zone, at, told, due) => {
  const rig = await startRig((_, { news }) =>
    news.includes("nine") ? does(["timer", { at, text: "Go" }]) : says("OK"),
  );
  await choose(rig, zone);
  await rig.say("Remind me at nine").then(rig.settle);
  expect(rig.requests[0].news).toContain(told);
  expect((await listTimers(rig.store.db)).map(({ dueAt }) => iso(dueAt))[0]).toBe(due);
});

test("a Worker is told the owner's date", async () => {
  const rig = await startRig(() => does(["report", { status: "done", text: "Done." }]));
  await choose(rig, "Pacific/Kiritimati");
  await rig.step(await rig.begin("a"));
  expect(rig.requests[0].news).toContain("Today is 2030-01-02");
});

test("a schedule with no zone of its own follows the owner's", async () => {
  const state = new Map();
  const port = {
    now: () => Date.parse("2030-01-01T00:00Z"),
    recall: (key) => state.get(key),
    remember: state.set.bind(state),
  };
  const nextIn = (zone) => fireIfDue({ ...port, timeZone: () => zone }, "daily", { cron: "0 9 * * *", text: "Look." });
  expect([await nextIn(KATHMANDU), await nextIn(LOS_ANGELES)].map(iso)).toEqual([
    "2030-01-01T03:15Z",
    "2030-01-01T17:00Z",
  ]);
});

onBothDatabases((start) => {
  test("a cap reached at 15:50 in Los Angeles holds until midnight there, and is told of once", async () => {
    const rig = await start(() => says("Hello."), { caps: CAPS });
    await choose(rig, LOS_ANGELES);
    await sayAt(rig, ...Array(4).fill("2030-01-01T23:50Z"));
    rig.clock.now = Date.parse("2030-01-02T00:10Z");
    await rig.begin("a").then(rig.settle);
    rig.clock.now = Date.parse("2030-01-02T07:59Z");
    await rig.settle();
    const told = (await rig.replies()).filter((text) => text.includes("until midnight (America/Los_Angeles)"));
    expect([rig.requests.length, told.length]).toEqual([3, 1]);
    rig.clock.now = Date.parse("2030-01-02T08:00Z");
    await rig.step("router");
    expect(await usageOf(rig)).toEqual({ days: { "2030-01-01": 3, "2030-01-02": 1 }, counted: 110 });
  });

  test("a change of zone recounts the days that were stored, and neither grants nor takes a renewal", async () => {
    const rig = await start(() => says("Hello."), { caps: CAPS });
    await sayAt(rig, "2030-01-01T07:00Z", "2030-01-01T23:00Z", "2030-01-02T01:00Z", "2030-01-02T02:00Z");
    const inUtc = { days: { "2030-01-01": 2, "2030-01-02": 2 }, counted: 220 };
    expect(await usageOf(rig)).toEqual(inUtc);
    await choose(rig, LOS_ANGELES);
    expect(await usageOf(rig)).toEqual({ days: { "2029-12-31": 1, "2030-01-01": 3 }, counted: 330 });

    await sayAt(rig, "2030-01-02T03:00Z");
    expect(rig.requests).toHaveLength(4);
    await call(rig, "post", "/v1/usage/renew");
    rig.clock.now += 1000;
    await rig.settle();
    expect((await usageOf(rig)).counted).toBe(110);
    await choose(rig, "UTC");
    expect(await usageOf(rig)).toEqual({ days: { "2030-01-01": 2, "2030-01-02": 3 }, counted: 110 });
  });
});
