/** Signing in and out. */

import { z } from "zod";
import { LinkView } from "../../../common/api/dashboard-views.ts";
import { BrowserView } from "../../../common/api/phone-views.ts";
import { isoTime, optionalTime } from "../../../common/api/views.ts";
import { Rejection } from "../../store/rejection.ts";
import { createLink, listBrowsers, signOut } from "../auth/browsers.ts";
import { pageOf } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

const idOf = (hash: string) => hash.slice(0, 10);

export const dashboardRoutes = [
  defineRoute({
    method: "post",
    path: "/v1/sign-in-links",
    id: "createSignInLink",
    summary:
      "Make a link that signs one browser in, within an hour. If a browser makes it, the two are signed out together.",
    body: z.strictObject({}),
    answer: LinkView,
    async handle({ store, access, caller, publicAddresses }) {
      const { secret, expiresAt } = await store.transact((tx) => createLink(tx, access, caller));
      // The secret is in the fragment, so it reaches no server's log and a link preview can't use it up.
      return { url: `${publicAddresses().url}/#sign-in=${secret}`, expiresAt: isoTime(expiresAt) };
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/sign-out",
    id: "signOut",
    summary: "Sign this browser out. With a token, sign every browser out.",
    body: z.strictObject({}),
    answer: z.object({}),
    async handle({ store, caller }) {
      await store.transact((tx) => signOut(tx, caller.browser));
      return {};
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/browsers",
    id: "listBrowsers",
    openTo: ["read"],
    summary: "List the browsers that are signed in, the most recently used first.",
    answer: pageOf(BrowserView),
    handle: async ({ store, caller }) => ({
      items: (await listBrowsers(store.db, store.now())).map((row) => ({
        id: idOf(row.hash),
        name: row.name ?? "A browser",
        isCurrent: row.hash === caller.browser,
        token: row.token ?? undefined,
        parent: row.parent ? idOf(row.parent) : undefined,
        usedAt: optionalTime(row.usedAt),
        expiresAt: isoTime(row.expiresAt),
        hasPush: row.subscriber !== null,
        pushFailure: row.failure ?? undefined,
      })),
    }),
  }),

  defineRoute({
    method: "delete",
    path: "/v1/browsers/{id}",
    id: "signOutBrowser",
    summary: "Sign one browser out, with those that it has signed in.",
    answer: z.object({ id: z.string() }),
    async handle({ store, params: { id } }) {
      const found = (await listBrowsers(store.db, store.now())).find(({ hash }) => idOf(hash) === id);
      if (!found) throw new Rejection("not_found", `There is no browser "${id}". \`farhand browsers\` lists them.`);
      await store.transact((tx) => signOut(tx, found.hash));
      return { id };
    },
  }),
];
