/** Where A2A is served. Its code is loaded at the first request, and only with [sources.a2a]. */
import type { IncomingMessage } from "node:http";
import type { HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { Hono } from "hono";
import { Rejection } from "../../store/rejection.ts";
import type { ApiContext } from "../http/route.ts";

const RPC_PATH = "/a2a";

export function a2aRoutes(context: ApiContext) {
  function requireSettings() {
    if (context.a2a) return context.a2a;
    throw new Rejection("not_found", "A2A isn't served here. To serve it, add [sources.a2a] to farhand.toml.");
  }
  function urlFor({ socket, headers }: IncomingMessage): string {
    const base = context.access.publicUrl ?? `${"encrypted" in socket ? "https" : "http"}://${headers.host}`;
    return base.replace(/\/+$/, "") + RPC_PATH;
  }
  return new Hono<{ Bindings: HttpBindings }>()
    .get("/.well-known/agent-card.json", async (http) => {
      const settings = requireSettings();
      return http.json((await import("./card.ts")).agentCard(settings, urlFor(http.env.incoming)));
    })
    .post(RPC_PATH, async ({ env }) => {
      requireSettings();
      await (await import("./door.ts")).serveRpc(context, env, urlFor(env.incoming));
      return RESPONSE_ALREADY_SENT;
    })
    .get(`${RPC_PATH}/tasks/:task/files/:file`, async ({ req, env }) => {
      requireSettings();
      return (await import("./door.ts")).serveFile(context, env.incoming, req.param("task"), req.param("file"));
    });
}
