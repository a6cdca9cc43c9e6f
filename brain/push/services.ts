/** Requests to browser vendors' push services (RFC 8030). Endpoints are secret, so no message may quote one. */
import type { PushMessage } from "../../common/api/phone-views.ts";
import { messageOf } from "../../common/problem.ts";
import { DAY_MS } from "../../common/time.ts";
import { visibleLine } from "../../common/visible.ts";
import type { Store } from "../store/store.ts";
import { type BrowserKeys, encrypt } from "./encryption.ts";
import { authorizer } from "./vapid.ts";

/** How long a notification is worth sending, and how long its push service keeps it for a phone that is off. */
export const PUSH_LIFE_MS = DAY_MS;
const TIMEOUT_MS = 10_000;
/**
 * The push services of Chrome, Chromium, Firefox, Safari and Edge. They are matched by host name, so the check also
 * works behind a proxy that resolves names itself.
 */
const USUAL_SERVICES =
  /^https:\/\/(fcm\.googleapis\.com|jmt17\.google\.com|[\w.-]+\.(push\.services\.mozilla\.com|push\.apple\.com|notify\.windows\.com))$/;
/** Apple refuses a contact at localhost or under a made-up top-level domain. */
const NO_CONTACT = "mailto:farhand@example.com";

export interface PushSettings {
  /** The origins of further push services. */
  services: string[];
  contact: string | undefined;
  publicUrl: string | undefined;
}

export type Outcome =
  | { kind: "sent" }
  /** `gone`: the subscription has ended. `refused`: the service will never accept this message. */
  | { kind: "gone" | "refused"; failure: string }
  | { kind: "later"; failure: string; restMs: number };

export type PushServices = ReturnType<typeof pushServices>;

export function pushServices(store: Store, { services, contact, publicUrl }: PushSettings) {
  const authorize = authorizer(store, contact ?? (publicUrl?.startsWith("https:") ? publicUrl : NO_CONTACT));

  /** Why the brain won't send to that endpoint, if it won't. */
  function objection(endpoint: string): string | undefined {
    const { origin, username, password } = new URL(endpoint);
    if (username || password) return "A push endpoint can't hold a user or password.";
    if (USUAL_SERVICES.test(origin) || services.includes(origin)) return undefined;
    return `${origin} is no push service that Farhand knows. If you trust it, add it to the setting push.services.`;
  }

  async function send(to: BrowserKeys & { endpoint: string }, message: PushMessage): Promise<Outcome> {
    const failure = objection(to.endpoint);
    if (failure) return { kind: "refused", failure };
    const { origin, host } = new URL(to.endpoint);
    const headers = {
      authorization: await authorize(origin),
      "content-encoding": "aes128gcm",
      "content-type": "application/octet-stream",
      ttl: String(PUSH_LIFE_MS / 1000),
      topic: message.tag,
      // With any lower urgency, a sleeping phone gets the notification only when it next wakes.
      urgency: "high",
    };
    const body = encrypt(JSON.stringify(message), to);
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    try {
      const response = await fetch(to.endpoint, { method: "POST", headers, body, redirect: "manual", signal });
      return await outcomeOf(response, host, store.now());
    } catch (error) {
      const cause = messageOf(error instanceof TypeError && error.cause ? error.cause : error);
      return { kind: "later", failure: `Can't reach ${host}: ${cause}`, restMs: 0 };
    }
  }

  return { objection, send };
}

async function outcomeOf({ ok, status, headers, body }: Response, host: string, now: number): Promise<Outcome> {
  const reader = body?.getReader();
  const start = ok ? undefined : await reader?.read();
  await reader?.cancel();
  if (ok) return { kind: "sent" };
  const reason = visibleLine(new TextDecoder().decode(start?.value?.subarray(0, 200)).trim());
  const remedy = reason.includes("BadJwtToken") ? " Check the brain's clock, and set push.contact." : "";
  const failure = `${host} answered ${status}${reason && ` (${reason})`}.${remedy}`;
  if (status === 404 || status === 410) return { kind: "gone", failure };
  // Microsoft's service answers 406 when it throttles.
  if (status < 500 && ![406, 408, 429].includes(status)) return { kind: "refused", failure };
  const wait = headers.get("retry-after") ?? "";
  const restMs = /^\d+$/.test(wait) ? Number(wait) * 1000 : Date.parse(wait) - now || 0;
  return { kind: "later", failure, restMs: Math.min(Math.max(restMs, 0), PUSH_LIFE_MS) };
}
