import { sendPushes } from "../push/sending.ts";
import { pushServices } from "../push/services.ts";
import type { Values } from "../settings/definitions.ts";
import type { Store } from "../store/store.ts";

/**
 * Sets up Web Push from the settings. The leading brain calls `sendDue`, and the Watchdog does while the brain is down.
 */
export function openPush(store: Store, values: Values) {
  const settings = { services: values["push.services"] ?? [], contact: values["push.contact"] };
  const services = pushServices(store, { ...settings, publicUrl: values.public_url });
  return { services, sendDue: () => sendPushes(store, services) };
}
