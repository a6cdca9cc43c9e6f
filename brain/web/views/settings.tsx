import { View } from "../parts/basics.tsx";
import { ModelSettings } from "./settings/models.tsx";
import { Passkeys } from "./settings/passkeys.tsx";
import { TimeZoneSettings } from "./settings/time-zone.tsx";

/** Each part of the page is a `Section` that loads its own data. */
export const Settings = () => (
  <View title="Settings">
    <ModelSettings />
    <TimeZoneSettings />
    <Passkeys />
  </View>
);
