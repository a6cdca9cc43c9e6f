import { dollars } from "../../../../common/amounts.ts";
import type { UsageView } from "../../../../common/api/usage-views.ts";
import { post } from "../../data/api.ts";
import { compact, spent } from "../../data/format.ts";
import { Action } from "../../parts/actions.tsx";
import { Spent } from "./spent.tsx";
import { percent } from "./totals.ts";

/** The share of the daily cap at which outsiders' work starts to wait, so that renewing the cap becomes useful. */
const NEARLY = 0.8;

/** What the whole day has cost, and how much of its cap is used. After a renewal the two differ. */
export function Today({ today }: Pick<UsageView, "today">) {
  const { usd, capUsd, unpricedTokens, capTokens, timeZone, whole, renewedAt } = today;
  const share = usd / capUsd + unpricedTokens / capTokens;
  const tone = share >= 1 ? "bad" : share >= NEARLY ? "wait" : "";
  const clock = (at: string) => new Date(at).toLocaleTimeString(undefined, { timeStyle: "short", timeZone });
  return (
    <section class="card stack" aria-label="Today">
      <div>
        <h2 class="eyebrow">Today</h2>
        <p class="figure">
          <Spent {...whole} />
        </p>
      </div>
      <span class={`meter ${tone}`}>
        <span style={{ width: `${Math.min(100, share * 100)}%` }} />
      </span>
      <p class="muted">
        {renewedAt &&
          `${spent({ knownCostUsd: usd, unpricedTokens })} since you renewed the cap at ${clock(renewedAt)}. `}
        {percent(share)} of the day's cap of {dollars(capUsd)}
        {whole.unpricedTokens > 0 && `, or ${compact(capTokens)} tokens of a model that has no price`}. The day ends at
        midnight in <a href="#/settings?section=Time+zone">{timeZone}</a>.
      </p>
      {tone && (
        <div class={`notice row spread ${tone}`}>
          <p>
            {share >= 1
              ? "The cap is reached. Tasks and replies wait until midnight, unless you renew it."
              : "What is left is kept for your own work, so outsiders' work waits."}
          </p>
          <Action kind="primary" act={() => post("/usage/renew")}>
            Allow as much again
          </Action>
        </div>
      )}
    </section>
  );
}
