import { compact } from "../../data/format.ts";
import { type Amounts, money } from "./totals.ts";

/** The known cost, with the tokens that have no price in small print. A model with no price is never shown as free. */
export function Spent({ knownCostUsd, unpricedTokens }: Pick<Amounts, "knownCostUsd" | "unpricedTokens">) {
  if (unpricedTokens === 0) return <>{money(knownCostUsd)}</>;
  const tokens = compact(unpricedTokens);
  return knownCostUsd > 0 ? (
    <>
      {money(knownCostUsd)} <small>and {tokens} tokens with no price</small>
    </>
  ) : (
    <>
      {tokens} tokens <small>with no price</small>
    </>
  );
}
