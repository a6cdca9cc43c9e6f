import { z } from "zod";
import { TOKEN_SCOPES } from "../../../common/api/states.ts";
import { isoTime, optionalTime, TokenView } from "../../../common/api/views.ts";
import { MACHINE_NAME_RULE } from "../../../common/limits.ts";
import { createToken, listTokens, requireOwner, revokeToken } from "../auth/tokens.ts";
import { pageOf } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

export const tokenRoutes = [
  defineRoute({
    method: "post",
    path: "/v1/tokens",
    id: "createToken",
    summary: "Make a named token, with the owner's. It is never shown again, so a repeat is a 409 under any key.",
    body: z.strictObject({
      name: z.string().describe(`It is ${MACHINE_NAME_RULE}.`),
      scope: z.enum(TOKEN_SCOPES).default("full"),
    }),
    answer: z.object({ name: z.string(), token: z.string() }),
    async handle({ store, caller, body: { name, scope } }) {
      requireOwner(caller, "change tokens");
      return { name, token: await store.transact((tx) => createToken(tx, name, scope)) };
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/tokens",
    id: "listTokens",
    openTo: ["read"],
    summary: "List the named tokens.",
    answer: pageOf(TokenView),
    handle: async ({ store }) => ({
      items: (await listTokens(store.db)).map(({ name, scope, createdAt, usedAt }) => ({
        name,
        scope,
        createdAt: isoTime(createdAt),
        usedAt: optionalTime(usedAt),
      })),
    }),
  }),

  defineRoute({
    method: "delete",
    path: "/v1/tokens/{name}",
    id: "revokeToken",
    summary: "Revoke a named token, with the owner's, and cut the requests and feeds that it has open.",
    answer: z.object({ name: z.string() }),
    async handle({ store, caller, params: { name } }) {
      requireOwner(caller, "change tokens");
      await store.transact((tx) => revokeToken(tx, name));
      return { name };
    },
  }),
];
