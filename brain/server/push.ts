import { sendPushes } from "../push/sending.ts";
import { pushServices } from "../push/services.ts";
import type { Values } from "../settings/definitions.ts";
import type { Store } from "../store/store.ts";

/** Web Push as the settings have it. The leading brain calls `sendDue`, and so does the Watchdog while the brain is down. */
export function openPush(store: Store, values: Values) {
  const settings = { services: values["push.services"] ?? [], contact: values["push.contact"] };
  const services = pushServices(store, { ...settings, publicUrl: values.public_url });
  return { services, sendDue: () => sendPushes(store, services) };
}
