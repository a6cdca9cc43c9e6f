import { View } from "../parts/basics.tsx";
import { BrowserSettings } from "./settings/browsers.tsx";
import { ModelSettings } from "./settings/models.tsx";
import { NotificationSettings } from "./settings/notifications.tsx";
import { Passkeys } from "./settings/passkeys.tsx";
import { TimeZoneSettings } from "./settings/time-zone.tsx";

/** Each part of the page is a `Section` that loads its own data. */
export function Settings() {
  return (
    <View title="Settings">
      <ModelSettings />
      <TimeZoneSettings />
      <NotificationSettings />
      <BrowserSettings />
      <Passkeys />
    </View>
  );
}
