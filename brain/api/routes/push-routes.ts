/** Web Push, for the browser that asks. */
import { z } from "zod";
import { Attention } from "../../../common/api/phone-views.ts";
import { noteAttention } from "../../push/attention.ts";
import { noteOutcome, tagOf } from "../../push/sending.ts";
import { subscribe, unsubscribe } from "../../push/subscriptions.ts";
import { publicKey } from "../../push/vapid.ts";
import { Rejection } from "../../store/rejection.ts";
import { noteUse } from "../auth/browsers.ts";
import type { Caller } from "../auth/tokens.ts";
import { defineRoute } from "../http/route.ts";

const TEST = { title: "Notifications work", body: "You'll hear from Farhand here.", view: "#/settings" };

const base64Of = (bytes: number) =>
  z.string().regex(new RegExp(`^[\\w-]{${Math.ceil((bytes * 4) / 3)}}={0,2}$`), `must be ${bytes} bytes in base64url`);

function requireBrowser({ browser }: Caller): string {
  if (!browser) throw new Rejection("forbidden", "This is for a signed-in browser. Run `farhand dashboard`.");
  return browser;
}

export const pushRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/push/key",
    id: "getPushKey",
    summary: "The public key that a browser subscribes to Web Push with.",
    answer: z.object({ key: z.string() }),
    handle: async ({ store }) => ({ key: await publicKey(store) }),
  }),

  defineRoute({
    method: "post",
    path: "/v1/push/subscription",
    id: "subscribeToPush",
    summary: "Send notifications to this browser until it is signed out. The body is its PushSubscription.",
    body: z.object({
      endpoint: z
        .url({ protocol: /^https?$/ })
        .max(2000)
        .regex(/^[!-~]+$/),
      keys: z.object({ p256dh: base64Of(65), auth: base64Of(16) }),
    }),
    answer: z.object({}),
    async handle({ store, push, caller, body: { endpoint, keys } }) {
      const browser = requireBrowser(caller);
      const objection = push.objection(endpoint);
      if (objection) throw new Rejection("invalid", objection);
      await store.transact((tx) => subscribe(tx, browser, endpoint, keys));
      return {};
    },
  }),

  defineRoute({
    method: "delete",
    path: "/v1/push/subscription",
    id: "unsubscribeFromPush",
    summary: "Send this browser no more notifications.",
    answer: z.object({}),
    async handle({ store, caller }) {
      await store.transact((tx) => unsubscribe(tx, requireBrowser(caller)));
      return {};
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/push/test",
    id: "testPush",
    summary: "Send this browser a notification now, and give the push service's refusal if there is one.",
    body: z.strictObject({}),
    answer: z.object({ failure: z.string().optional() }),
    async handle({ store, push, caller }) {
      const own = store.db.selectFrom("pushSubscriptions").selectAll().where("browser", "=", requireBrowser(caller));
      const subscription = await own.executeTakeFirst();
      if (!subscription) throw new Rejection("not_found", "This browser has notifications turned off.");
      const restSeconds = Math.ceil((subscription.restsUntil - store.now()) / 1000);
      if (restSeconds > 0) return { failure: `${subscription.failure} Try again in ${restSeconds} s.` };
      const outcome = await push.send(subscription, { ...TEST, tag: tagOf(`test ${store.now()}`) });
      await store.transact((tx) => noteOutcome(tx, subscription, outcome));
      return outcome.kind === "sent" ? {} : { failure: outcome.failure };
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/attention",
    id: "noteAttention",
    summary: "Say that the owner is using this browser's page, or has left it. Notifications wait while they use it.",
    body: Attention,
    answer: z.object({}),
    async handle({ store, caller, body }) {
      const browser = requireBrowser(caller);
      await store.transact((tx) => noteUse(tx, browser).then(() => noteAttention(tx, body)), "unsynced");
      return {};
    },
  }),
];
