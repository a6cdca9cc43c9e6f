import { useState } from "preact/hooks";
import { COLOURED, dayName, MEASURES, type Measure, type Total } from "./totals.ts";

interface Props {
  /** Every day to draw, oldest first. */
  days: string[];
  /** One for each day that had a call. */
  totals: Total[];
  /** The groups that have a colour of their own. */
  series: (Total & { name: string })[];
  measure: Measure;
}

const AXIS_DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 6 });

/** The smallest round number that is at least `value`. */
function roundUp(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 5, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/** A stacked column for each day. It is a slider over the days, so a keyboard and a screen reader can read each one. */
export function DayChart({ days, totals, series, measure }: Props) {
  const [chosen, choose] = useState(days.length - 1);
  const { of, inWords } = MEASURES[measure];
  const columns = days.map((day) => {
    const found = totals.find(({ key }) => key === day);
    const total = found ? of(found) : 0;
    const parts = series.map(({ name, daily }, index) => {
      const amounts = daily?.find((one) => one.day === day);
      return { name, colour: index + 1, value: amounts ? of(amounts) : 0 };
    });
    const rest = parts.reduce((rest, { value }) => rest - value, total);
    parts.push(
      series.length > 0 ? { name: "Others", colour: COLOURED + 1, value: rest } : { name: "", colour: 1, value: rest },
    );
    // Drop parts that are only the rounding error left by the subtraction.
    return { day, total, parts: parts.filter(({ value }) => value > total * 1e-9) };
  });
  const top = roundUp(Math.max(...columns.map(({ total }) => total)) || 1);
  const { day = "", total = 0, parts = [] } = columns[chosen] ?? {};
  const heading = `${dayName(day)}: ${inWords(total)}${measure === "tokens" ? " tokens" : ""}`;
  const named = parts.filter(({ name }) => name);

  function move(event: KeyboardEvent) {
    const steps = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, Home: -days.length, End: days.length };
    const step = steps[event.key as keyof typeof steps];
    if (!step) return;
    event.preventDefault();
    choose(Math.max(0, Math.min(days.length - 1, chosen + step)));
  }
  function point({ currentTarget, clientX }: PointerEvent & { currentTarget: HTMLElement }) {
    const { left, width } = currentTarget.getBoundingClientRect();
    choose(Math.max(0, Math.min(days.length - 1, Math.floor(((clientX - left) / width) * days.length))));
  }
  return (
    <div class="day-chart">
      <div class="scale" aria-hidden="true">
        {[top, top / 2, 0].map((value) => (
          <span key={value}>{measure === "cost" ? AXIS_DOLLARS.format(value) : inWords(value)}</span>
        ))}
      </div>
      <div
        class="columns"
        role="slider"
        tabIndex={0}
        aria-label="Usage by day"
        aria-valuemin={0}
        aria-valuemax={days.length - 1}
        aria-valuenow={chosen}
        aria-valuetext={[heading, ...named.map(({ name, value }) => `${name} ${inWords(value)}`)].join(", ")}
        onKeyDown={move}
        onPointerDown={point}
        onPointerMove={point}
      >
        {columns.map(({ day, parts }, index) => (
          <div key={day} class={index === chosen ? "chosen" : undefined}>
            {parts.map(({ colour, value }) => (
              <span key={colour} class={`series-${colour}`} style={{ height: `${(value / top) * 100}%` }} />
            ))}
          </div>
        ))}
      </div>
      <div class="dates" aria-hidden="true">
        {[0, Math.floor(days.length / 2), days.length - 1].map((index) => (
          <span key={index}>{dayName(days[index] ?? "")}</span>
        ))}
      </div>
      <p class="reading" aria-hidden="true">
        <strong>{heading}</strong>
        {named.map(({ name, colour, value }) => (
          <span key={colour} class={`series-${colour}`}>
            <span class="clip">{name}</span> {inWords(value)}
          </span>
        ))}
      </p>
    </div>
  );
}
