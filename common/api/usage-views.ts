import { z } from "zod";
import { PURPOSES } from "./states.ts";

const tokens = { input: z.int().describe("Includes the cached."), cached: z.int(), output: z.int() };
const cost = z.number().nullable();

const Total = z
  .object({
    key: z.string().describe("The day in the owner's time zone, the role, the model or the session."),
    title: z.string().optional(),
    calls: z.int(),
    ...tokens,
    costUsd: cost.describe("Null if any price is unknown."),
    knownCostUsd: z.number(),
    unpricedTokens: z.int().describe("Ten cached tokens count as one."),
    daily: z
      .array(z.object({ day: z.string(), ...tokens, knownCostUsd: z.number(), unpricedTokens: z.int() }))
      .optional()
      .describe("The same for each day with a call, if `daily` asked for it."),
  })
  .meta({ id: "UsageTotal" });
export const Today = z
  .object({
    usd: z.number(),
    capUsd: z.number(),
    unpricedTokens: z.int(),
    capTokens: z.int(),
    timeZone: z.string(),
    day: z.string(),
    whole: z
      .object({ knownCostUsd: z.number(), unpricedTokens: z.int() })
      .describe("The whole day, before a renewal too."),
    renewedAt: z.iso.datetime().optional(),
  })
  .describe("`usd` and `unpricedTokens` count against today's cap. They start again from zero at a renewal.")
  .meta({ id: "UsageToday" });
export const UsageView = z
  .object({
    items: z.array(Total),
    today: Today,
    taskCap: z.object({ usd: z.number(), tokens: z.int() }),
  })
  .meta({ id: "UsageView" });
export type UsageView = z.infer<typeof UsageView>;

export const TimeZoneView = z
  .object({
    timeZone: z.string().describe("An IANA name."),
    source: z.enum(["setting", "chosen", "client", "machine", "host"]).describe("In the order in which they win."),
    from: z.string().describe("The source, in words."),
  })
  .meta({ id: "TimeZoneView" });
export type TimeZoneView = z.infer<typeof TimeZoneView>;

export const CallView = z
  .object({
    id: z.int(),
    at: z.iso.datetime(),
    session: z.string(),
    role: z.string(),
    purpose: z.enum(PURPOSES),
    model: z.string(),
    outcome: z.string().describe("The provider's finish reason, `failed: KIND`, or `unfinished`."),
    ...tokens,
    estimated: z.boolean().describe("The provider didn't give the tokens."),
    costUsd: cost.describe("Null if the price is unknown."),
  })
  .meta({ id: "CallView" });
export type CallView = z.infer<typeof CallView>;
