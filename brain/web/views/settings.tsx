import { View } from "../parts/basics.tsx";
import { ModelSettings } from "./settings/models.tsx";
import { TimeZoneSettings } from "./settings/time-zone.tsx";

/** Each part of the page is a `Section` that loads its own data. */
export const Settings = () => (
  <View title="Settings">
    <ModelSettings />
    <TimeZoneSettings />
  </View>
);
