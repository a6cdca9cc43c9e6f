/** Signing in and out. */

import { z } from "zod";
import { LinkView } from "../../../common/api/dashboard-views.ts";
import { isoTime } from "../../../common/api/views.ts";
import { Rejection } from "../../store/rejection.ts";
import { createLink, signOut } from "../auth/browsers.ts";
import { defineRoute } from "../http/route.ts";

export const dashboardRoutes = [
  defineRoute({
    method: "post",
    path: "/v1/sign-in-links",
    summary: "Make a link that signs one browser in, within an hour. It takes a token, and not a browser's cookie.",
    body: z.strictObject({}),
    answer: LinkView,
    async handle({ store, access, caller, publicAddresses }) {
      if (caller.browser) throw new Rejection("forbidden", "A browser can't sign another in. Run `farhand dashboard`.");
      const { secret, expiresAt } = await store.transact((tx) => createLink(tx, access, caller.token));
      // In the fragment, it reaches no server's log and isn't spent by a link's preview.
      return { url: `${publicAddresses().url}/#sign-in=${secret}`, expiresAt: isoTime(expiresAt) };
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/sign-out",
    summary: "Sign this browser out. With a token, sign every browser out.",
    body: z.strictObject({}),
    answer: z.object({}),
    async handle({ store, caller }) {
      await store.transact((tx) => signOut(tx, caller.browser));
      return {};
    },
  }),
];
