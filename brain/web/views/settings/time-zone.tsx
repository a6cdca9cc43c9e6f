import type { TimeZoneView } from "../../../../common/api/usage-views.ts";
import { localZone } from "../../../../common/zoned-time.ts";
import { post } from "../../data/api.ts";
import { useGet } from "../../data/live.ts";
import { Action, Field, Form } from "../../parts/actions.tsx";
import { Loaded, Section } from "../../parts/basics.tsx";

import { Origin } from "./models.tsx";

export const TimeZoneSettings = () => (
  <Section title="Time zone">
    <Loaded from={useGet<TimeZoneView>("/time-zone")}>{(view) => <TimeZone view={view} />}</Loaded>
  </Section>
);

function TimeZone({ view: { timeZone, source, from } }: { view: TimeZoneView }) {
  return (
    <div class="card stack">
      <p>
        <strong>{timeZone}</strong>
        <Origin from={from} />
      </p>
      <p class="muted">
        Caps, usage, timers and schedules go by it.
        {source === "setting" && " To change it, change or remove that setting, and start the brain again."}
      </p>
      {source !== "setting" && (
        <Form verb="Use this zone" isQuiet done="The zone is changed." act={(fields) => post("/time-zone", fields)}>
          <Field
            label="Another zone"
            name="timeZone"
            required
            list="zones"
            placeholder={localZone()}
            autoCapitalize="off"
          />
          <datalist id="zones">
            {Intl.supportedValuesOf("timeZone").map((name) => (
              <option key={name} value={name} />
            ))}
          </datalist>
        </Form>
      )}
      {source === "chosen" && (
        <div class="row">
          <Action act={() => post("/time-zone", { timeZone: null })}>Follow my CLI and browser</Action>
        </div>
      )}
    </div>
  );
}
