import { dollars } from "../../../common/amounts.ts";

const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;

export function ago(iso: string): string {
  const ms = Date.now() - Date.parse(iso);
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? [];
  return unit && size ? new Intl.RelativeTimeFormat("en").format(-Math.floor(ms / size), unit) : "just now";
}

export const compact = (count: number) =>
  new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format(count);

/** Formats a cost. Tokens of a model with no price are listed separately, so that they never look free. */
export function spent({ knownCostUsd, unpricedTokens }: { knownCostUsd: number; unpricedTokens: number }): string {
  if (unpricedTokens === 0) return dollars(knownCostUsd);
  return `${knownCostUsd > 0 ? `${dollars(knownCostUsd)} + ` : ""}${compact(unpricedTokens)} unpriced tokens`;
}
