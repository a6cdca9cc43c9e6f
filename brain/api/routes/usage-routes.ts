import { z } from "zod";
import { CallView, TimeZoneView, Today, UsageView } from "../../../common/api/usage-views.ts";
import { isoTime, optionalTime } from "../../../common/api/views.ts";
import { addDays, dayIn, isTimeZone } from "../../../common/zoned-time.ts";
import { BILLIONTHS, type Caps, renewCap, standingOf, today, total } from "../../models/budget.ts";
import type { Call } from "../../models/ledger.ts";
import { spending } from "../../models/ledger.ts";
import { changeTimeZone } from "../../models/zone-change.ts";
import { InvalidFields } from "../../store/checked.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import { ownersZone, readZoneSources, zoneInForce } from "../../store/time-zone.ts";
import { pageOf, paging, toPage } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

const GROUPS = { day: "day", role: "role", model: "model", task: "sessionId" } as const;

function callView({ at, sessionId, estimated, cost, openDay: _, ...same }: Call): CallView {
  return {
    ...same,
    at: isoTime(at),
    session: sessionId,
    estimated: estimated === 1,
    costUsd: cost === null ? null : cost / BILLIONTHS,
  };
}

async function todayView(db: Db, now: number, { day }: Caps): Promise<z.infer<typeof Today>> {
  const timeZone = await ownersZone(db);
  const scope = today(now, timeZone);
  const { usd, tokens } = await standingOf(db, scope, day);
  const renewal = await db.selectFrom("renewals").selectAll().where("scope", "=", scope.value).executeTakeFirst();
  return {
    usd,
    capUsd: day.usd,
    unpricedTokens: tokens,
    capTokens: day.tokens,
    timeZone,
    day: scope.value,
    whole: { knownCostUsd: usd + (renewal?.cost ?? 0) / BILLIONTHS, unpricedTokens: tokens + (renewal?.unpriced ?? 0) },
    renewedAt: optionalTime(renewal?.at ?? null),
  };
}

export const usageRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/usage",
    id: "getUsage",
    openTo: ["read"],
    summary: "Total the tokens and cost of model calls: days newest first, and anything else dearest first.",
    query: z.object({
      by: z.enum(["day", "role", "model", "task"]).default("day"),
      days: z.coerce.number().int().min(1).max(10_000).default(30),
      session: z.string().optional(),
      limit: paging.limit,
      daily: z.coerce
        .number()
        .int()
        .min(0)
        .max(10)
        .default(0)
        .describe("This many of the first items are also totalled by day."),
    }),
    answer: UsageView,
    async handle({ store: { db, now }, caps, query: { by, days, session, limit, daily } }) {
      const totals = db
        .selectFrom(spending(db))
        .select(
          (["calls", "input", "cached", "output", "cost", "unpriced"] as const).map((column) =>
            total(column).as(column),
          ),
        )
        .where("day", ">", addDays(dayIn(now(), await ownersZone(db)), -days))
        .$if(session !== undefined, (query) => query.where("sessionId", "=", session ?? ""));
      const rows = await totals
        .leftJoin("tasks", "tasks.id", "spend.sessionId")
        .select((row) => [row.ref(GROUPS[by]).as("key"), row.fn.max("title").as("title")])
        .groupBy(GROUPS[by])
        .$if(by !== "day", (query) => query.orderBy(total("cost"), "desc").orderBy(total("unpriced"), "desc"))
        .orderBy(GROUPS[by], "desc")
        .limit(limit)
        .execute();
      const keys = rows.slice(0, daily).map(({ key }) => key);
      const byDay =
        keys.length === 0
          ? []
          : await totals
              .select((row) => [row.ref(GROUPS[by]).as("key"), "day"])
              .where(GROUPS[by], "in", keys)
              .groupBy([GROUPS[by], "day"])
              .orderBy("day")
              .execute();
      const daysOf = (key: string) =>
        byDay
          .filter((row) => row.key === key)
          .map(({ day, input, cached, output, cost, unpriced }) => ({
            day,
            input,
            cached,
            output,
            knownCostUsd: cost / BILLIONTHS,
            unpricedTokens: unpriced,
          }));
      const items = rows.map(({ cost, unpriced, title, ...same }) => ({
        ...same,
        title: (by === "task" && title) || undefined,
        costUsd: unpriced > 0 ? null : cost / BILLIONTHS,
        knownCostUsd: cost / BILLIONTHS,
        unpricedTokens: unpriced,
        daily: keys.includes(same.key) ? daysOf(same.key) : undefined,
      }));
      return { items, today: await todayView(db, now(), caps), taskCap: caps.task };
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/calls",
    id: "listCalls",
    openTo: ["read"],
    summary: "List model calls, newest first. Each attempt is one.",
    query: z.object({ ...paging, after: z.coerce.number().int().min(0).optional(), session: z.string().optional() }),
    answer: pageOf(CallView),
    async handle({ store: { db }, query: { limit, after, session } }) {
      let query = db
        .selectFrom("calls")
        .selectAll()
        .orderBy("id", "desc")
        .limit(limit + 1);
      if (after !== undefined) query = query.where("id", "<", after);
      if (session) query = query.where("sessionId", "=", session);
      return toPage(await query.execute(), limit, callView, ({ id }) => String(id));
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/usage/renew",
    id: "renewDayCap",
    summary: "Count today's cap afresh from now. Whatever it had paused goes on.",
    body: z.strictObject({}),
    answer: Today,
    handle: ({ change, caps }) =>
      change(async (tx) => {
        await renewCap(tx, today(tx.now, await ownersZone(tx.db)));
        return todayView(tx.db, tx.now, caps);
      }),
  }),

  defineRoute({
    method: "get",
    path: "/v1/time-zone",
    id: "getTimeZone",
    openTo: ["read"],
    summary: "Learn the owner's time zone, which caps, usage, timers and schedules go by.",
    answer: TimeZoneView,
    handle: async ({ store }) => zoneInForce(await readZoneSources(store.db)),
  }),

  defineRoute({
    method: "post",
    path: "/v1/time-zone",
    id: "setTimeZone",
    summary: "Choose the owner's time zone. With null, it follows their CLI and browser again.",
    body: z.strictObject({ timeZone: z.string().trim().max(100).nullable() }),
    answer: TimeZoneView,
    handle: ({ change, body: { timeZone } }) =>
      change(async (tx) => {
        if (timeZone !== null && !isTimeZone(timeZone))
          throw new InvalidFields(`"${timeZone}" is not a time zone. Give a name such as America/Los_Angeles.`, [
            { name: "timeZone", problem: "must be a zone's name, such as America/Los_Angeles" },
          ]);
        const { setting } = await readZoneSources(tx.db);
        if (setting)
          throw new Rejection(
            "conflict",
            `Nothing was changed: ${setting.place} sets the time zone. Change or remove that, and start the brain again.`,
          );
        await changeTimeZone(tx, { chosen: timeZone ?? undefined });
        return zoneInForce(await readZoneSources(tx.db));
      }),
  }),
];
