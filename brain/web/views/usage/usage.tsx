import { counted } from "../../../../common/amounts.ts";
import type { UsageView } from "../../../../common/api/usage-views.ts";
import { addDays } from "../../../../common/zoned-time.ts";
import { useChoiceParam, useParam } from "../../data/address.ts";
import { get } from "../../data/api.ts";
import { compact } from "../../data/format.ts";
import { refresh, useLoad } from "../../data/live.ts";
import { Choice, Empty, Loaded, View } from "../../parts/basics.tsx";
import { DayChart } from "./day-chart.tsx";
import { Spent } from "./spent.tsx";
import { Today } from "./today.tsx";
import { COLOURED, type Group, MEASURES, type Measure, money, nameOf, percent, sumOf, type Total } from "./totals.ts";

const GROUPS: Record<Group, string> = { model: "By model", task: "By task", role: "By role", day: "By day" };
const PERIODS = { "1": "Today", "7": "7 days", "30": "30 days", "90": "90 days" };
const LISTED = 50;

async function loadUsage(by: Group, days: string) {
  const [daily, grouped] = await Promise.all([
    get<UsageView>(`/usage?by=day&days=${days}`),
    by === "day" ? undefined : get<UsageView>(`/usage?by=${by}&days=${days}&limit=${LISTED}&daily=${COLOURED}`),
  ]);
  return { ...daily, by, days: Number(days), groups: grouped?.items };
}

type Loading = Awaited<ReturnType<typeof loadUsage>>;

export function Usage() {
  const [by, setBy] = useChoiceParam("by", GROUPS, "model");
  const [days, setDays] = useChoiceParam("days", PERIODS, "30");
  // The key is constant, so that the current figures stay on screen until those for a new choice have loaded.
  const usage = useLoad("usage", () => loadUsage(by, days));
  return (
    <View title="Usage">
      <Loaded from={usage}>
        {(loaded) => (
          <>
            <Today today={loaded.today} />
            <section class="stack" aria-label="Spending">
              <div class="row spread usage-choices">
                <Choice label="Group" options={GROUPS} value={by} set={thenRefresh(setBy)} />
                <Choice label="Period" options={PERIODS} value={days} set={thenRefresh(setDays)} />
              </div>
              {loaded.items.length === 0 ? (
                <Empty icon="usage" title="No model was called in this time">
                  Farhand costs nothing while it is idle.
                </Empty>
              ) : (
                <Spending usage={loaded} />
              )}
            </section>
          </>
        )}
      </Loaded>
    </View>
  );
}

const thenRefresh =
  <Value,>(set: (value: Value) => void) =>
  (value: Value) => {
    set(value);
    refresh();
  };

function Spending({ usage }: { usage: Loading }) {
  const { items, groups, today, days } = usage;
  const whole = sumOf(items);
  const [chosen, setMeasure] = useParam("in");
  const measure: Measure = chosen === "tokens" || (chosen !== "cost" && whole.knownCostUsd === 0) ? "tokens" : "cost";
  return (
    <div class="card stack spending">
      <header class="row spread tight">
        <div>
          <h2 class="eyebrow">{days === 1 ? "Today" : `The last ${days} days`}</h2>
          <p class="figure">
            {measure === "cost" ? <Spent {...whole} /> : `${compact(whole.input + whole.output)} tokens`}
          </p>
        </div>
        <Choice label="Measure" options={{ cost: "Cost", tokens: "Tokens" }} value={measure} set={setMeasure} />
      </header>
      {days > 1 && (
        <DayChart
          key={days}
          days={Array.from({ length: days }, (_, index) => addDays(today.day, index + 1 - days))}
          totals={items}
          series={(groups ?? []).slice(0, COLOURED).map((group) => ({ ...group, name: nameOf(group, usage.by) }))}
          measure={measure}
        />
      )}
      <Breakdown usage={usage} measure={measure} />
      {groups?.length === LISTED && (
        <p class="muted">
          These are the {LISTED} that cost most. <code>farhand usage</code> lists more.
        </p>
      )}
    </div>
  );
}

/** The chart's figures as a table, which is also its legend. */
function Breakdown({ usage: { by, items, groups }, measure }: { usage: Loading; measure: Measure }) {
  const rows: Total[] = groups ?? items;
  const { of } = MEASURES[measure];
  const most = Math.max(...rows.map(of)) || 1;
  return (
    <table class="breakdown">
      <thead>
        <tr>
          <th>{by}</th>
          <th>Cost</th>
          <th class="on-wide">Tokens</th>
          <th>Cache hits</th>
        </tr>
      </thead>
      <tbody>
        {rows.map((row, index) => (
          <tr key={row.key} class={`series-${groups ? Math.min(index, COLOURED) + 1 : 1}`}>
            <th scope="row">
              {row.title ? <a href={`#/tasks/${row.key}`}>{row.title}</a> : nameOf(row, by)}{" "}
              <span class="muted">{counted(row.calls, "call")}</span>
              <span class="share" style={{ width: `${(of(row) / most) * 100}%` }} />
            </th>
            <td>
              {row.knownCostUsd === 0 && row.unpricedTokens > 0 ? "No price" : money(row.knownCostUsd)}
              {row.knownCostUsd > 0 && row.unpricedTokens > 0 && <div class="muted">or more</div>}
            </td>
            <td class="on-wide">{compact(row.input + row.output)}</td>
            <td>{percent(row.input > 0 ? row.cached / row.input : 0)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
