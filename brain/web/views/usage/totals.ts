/** How totals of model calls are added up and put in words. */
import { dollars } from "../../../../common/amounts.ts";
import type { UsageView } from "../../../../common/api/usage-views.ts";
import { compact } from "../../data/format.ts";

export type Total = UsageView["items"][number];
export type Amounts = Pick<Total, "knownCostUsd" | "unpricedTokens" | "input" | "output">;
export type Group = "model" | "task" | "role" | "day";
export type Measure = keyof typeof MEASURES;

/** This many groups get a colour of their own. The rest share one. */
export const COLOURED = 5;

/** In whole cents, unless that would hide the amount. */
export const money = (usd: number) => (usd < 0.01 ? dollars(usd) : `$${usd.toFixed(2)}`);

export const MEASURES = {
  cost: { of: ({ knownCostUsd }: Amounts) => knownCostUsd, inWords: money },
  tokens: { of: ({ input, output }: Amounts) => input + output, inWords: compact },
};

export function sumOf(totals: Amounts[]): Amounts {
  const sum = (name: keyof Amounts) => totals.reduce((sum, total) => sum + total[name], 0);
  return {
    knownCostUsd: sum("knownCostUsd"),
    unpricedTokens: sum("unpricedTokens"),
    input: sum("input"),
    output: sum("output"),
  };
}

export const percent = (share: number) => `${share > 0 && share < 0.01 ? "<1" : Math.round(share * 100)}%`;

/** Days are already in the owner's time zone, so they must not be shifted into the browser's. */
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
export const dayName = (day: string) => DAY.format(new Date(day));

const NAMES = new Map([
  ["router", "Router"],
  ["worker", "Workers"],
  ["watchdog", "Watchdog"],
]);
const SESSION_KINDS = new Map([
  ["router", "A shared Router"],
  ["trial", "A trial"],
  ["task", "A task past retention"],
]);

export function nameOf({ key, title }: Total, by: Group): string {
  if (by === "day") return dayName(key);
  if (by === "model") return key;
  return title ?? NAMES.get(key) ?? SESSION_KINDS.get(key.split("_")[0] ?? "") ?? key;
}
