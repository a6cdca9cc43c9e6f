/** No route here uses `change`, which would store an authorization code or a sign-in URL with the Idempotency-Key. */
import { z } from "zod";
import { BegunSignInView, RemoteServerView, SignedInView, SignedOutView } from "../../../common/api/mcp-views.ts";
import type { RemoteServer } from "../../calls/mcp/remote-server.ts";
import { readSignIn } from "../../calls/mcp/sign-in-state.ts";
import { withPluginServers } from "../../calls/plugins/remote-servers.ts";
import type { RemoteServers } from "../../calls/results/errands.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db } from "../../store/store.ts";
import { pageOf } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

const loadSignIn = () => import("../../calls/mcp/sign-in.ts");

async function getServer(db: Db, configured: RemoteServers, name: string): Promise<RemoteServer> {
  const servers = await withPluginServers(db, configured);
  const server = servers.get(name);
  if (server) return server;
  const known = [...servers.keys()].join(", ") || "none";
  throw new Rejection(
    "not_found",
    `The brain has no remote MCP server "${name.slice(0, 64)}". It has: ${known}. Add [mcp.NAME] to its farhand.toml, and restart it.`,
  );
}

async function viewOf(db: Db, server: RemoteServer): Promise<RemoteServerView> {
  const { tokens, challenge } = await readSignIn(db, server);
  const signIn = server.token ? "token" : challenge ? "needed" : tokens ? "signed_in" : "none";
  return { name: server.name, host: new URL(server.url).host, signIn };
}

export const mcpRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/mcp-servers",
    id: "listMcpServers",
    openTo: ["read"],
    summary: "List the remote MCP servers, and whether each is signed in to.",
    answer: pageOf(RemoteServerView),
    handle: async ({ store, remoteServers }) => ({
      items: await Promise.all(
        [...(await withPluginServers(store.db, remoteServers)).values()].map((server) => viewOf(store.db, server)),
      ),
    }),
  }),

  defineRoute({
    method: "post",
    path: "/v1/mcp-servers/{name}/sign-in",
    id: "beginMcpSignIn",
    summary: "Begin an OAuth sign-in to a remote MCP server.",
    answer: BegunSignInView,
    handle: async ({ store, remoteServers, params: { name } }) =>
      (await loadSignIn()).beginSignIn(store, await getServer(store.db, remoteServers, name)),
  }),

  defineRoute({
    method: "post",
    path: "/v1/mcp-servers/{name}/sign-in/finish",
    id: "finishMcpSignIn",
    summary: "Finish that sign-in with the address that the browser was sent to. A repeat is a 409 under any key.",
    body: z.strictObject({ redirectedTo: z.url().max(16_000) }),
    answer: SignedInView,
    handle: async ({ store, remoteServers, params: { name }, body }) => ({
      refreshes: await (await loadSignIn()).finishSignIn(
        store,
        await getServer(store.db, remoteServers, name),
        body.redirectedTo,
      ),
    }),
  }),

  defineRoute({
    method: "post",
    path: "/v1/mcp-servers/{name}/sign-out",
    id: "signOutOfMcpServer",
    summary: "Forget a remote MCP server's tokens, and ask its provider to revoke them.",
    answer: SignedOutView,
    async handle({ store, remoteServers, params: { name } }) {
      const result = await (await loadSignIn()).signOut(
        store,
        name,
        (await withPluginServers(store.db, remoteServers)).get(name),
      );
      // A server that is no longer configured may still have had tokens. Any other unknown name is a mistake.
      if (!result.wasSignedIn) await getServer(store.db, remoteServers, name);
      return result;
    },
  }),
];
