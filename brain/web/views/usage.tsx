import { useState } from "preact/hooks";
import { counted, dollars } from "../../../common/amounts.ts";
import type { UsageView } from "../../../common/api/usage-views.ts";
import { post } from "../data/api.ts";
import { compact, spent } from "../data/format.ts";
import { useGet } from "../data/live.ts";
import { Action } from "../parts/actions.tsx";
import { Choice, Empty, Loaded, View } from "../parts/basics.tsx";

const GROUPS = { day: "By day", role: "By role", model: "By model", task: "By task" };
const NAMES: Record<string, string> = { router: "Router", worker: "Workers", watchdog: "Watchdog" };

const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

type Total = UsageView["items"][number];

export function Usage() {
  const [by, setBy] = useState<keyof typeof GROUPS>("day");
  const usage = useGet<UsageView>(`/usage?by=${by}&limit=30`);
  return (
    <View title="Usage" actions={<Choice label="Group" options={GROUPS} value={by} set={setBy} />}>
      <Loaded from={usage}>
        {({ items, today, taskCap }) => {
          const dayCap = { usd: today.capUsd, tokens: today.capTokens };
          return (
            <>
              <Today today={today} />
              {items.length === 0 ? (
                <Empty>No model has been called in the last 30 days.</Empty>
              ) : (
                <Chart items={items} by={by} cap={by === "task" ? taskCap : dayCap} />
              )}
            </>
          );
        }}
      </Loaded>
    </View>
  );
}

const percent = (share: number) => `${share > 0 && share < 0.01 ? "<1" : Math.round(share * 100)}%`;

const Bar = ({ share, kind = "" }: { share: number; kind?: string }) => (
  <span class={`bar ${kind}`} aria-hidden="true">
    <span style={{ width: `${Math.min(100, share * 100)}%` }} />
  </span>
);

function Today({ today: { usd, capUsd, unpricedTokens, capTokens, timeZone } }: Pick<UsageView, "today">) {
  const share = usd / capUsd + unpricedTokens / capTokens;
  return (
    <section class="card stack" aria-label="Today">
      <p class="eyebrow">Today, in {timeZone}</p>
      <p class="figure">{spent({ knownCostUsd: usd, unpricedTokens })}</p>
      <Bar share={share} kind={share >= 0.8 ? "high" : ""} />
      <p class="muted">
        {percent(share)} of the cap: {dollars(capUsd)}, or {compact(capTokens)} tokens of a model that has no price.
      </p>
      {share >= 1 && (
        <div class="row">
          <Action kind="primary" act={() => post("/usage/renew")}>
            Allow as much again
          </Action>
        </div>
      )}
    </section>
  );
}

/** A table with bars in it, which a screen reader can read as well as an eye. The longest bar is the dearest row. */
function Chart({ items, by, cap }: { items: Total[]; by: keyof typeof GROUPS; cap: UsageView["taskCap"] }) {
  const shareOf = ({ knownCostUsd, unpricedTokens }: Total) => knownCostUsd / cap.usd + unpricedTokens / cap.tokens;
  const most = Math.max(...items.map(shareOf)) || 1;
  return (
    <table class="chart">
      <caption>The last 30 days</caption>
      <thead>
        <tr>
          <th>{by}</th>
          <th>Cost</th>
          <th>Cache hits</th>
        </tr>
      </thead>
      <tbody>
        {items.map((item) => {
          const { key, title, cached, input, calls } = item;
          const hits = input > 0 ? cached / input : 0;
          return (
            <tr key={key}>
              <th scope="row">
                {title ? (
                  <a href={`#/tasks/${key}`}>{title}</a>
                ) : by === "day" ? (
                  DAY.format(new Date(key))
                ) : (
                  (NAMES[key] ?? key)
                )}
                <span class="muted">{counted(calls, "call")}</span>
              </th>
              <td>
                <Bar share={shareOf(item) / most} />
                {spent(item)}
                {(by === "day" || title) && <span class="muted"> · {percent(shareOf(item))} of its cap</span>}
              </td>
              <td>
                <Bar share={hits} kind="second" />
                {percent(hits)}
              </td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}
