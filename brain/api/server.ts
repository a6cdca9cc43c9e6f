import { createServer, type Server } from "node:http";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type Context, Hono } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { z } from "zod";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { Rejection, type RejectionCode } from "../store/rejection.ts";
import { approvalRoutes } from "./approval-routes.ts";
import { readBody } from "./body.ts";
import { serveFeed } from "./feed-socket.ts";
import { once } from "./idempotency.ts";
import { jobRoutes } from "./job-routes.ts";
import { machineRoutes } from "./machine-routes.ts";
import { messageRoutes } from "./message-routes.ts";
import { openApiDocument } from "./openapi.ts";
import type { ApiContext, Route } from "./route.ts";
import { taskRoutes } from "./task-routes.ts";
import { tokenFault } from "./token.ts";
import { WebSocketOnlyRequest } from "./websocket-only.ts";

const ROUTES = [...machineRoutes, ...jobRoutes, ...approvalRoutes, ...messageRoutes, ...taskRoutes];
const STATUSES: Record<RejectionCode, ContentfulStatusCode> = {
  invalid: 400,
  forbidden: 403,
  not_found: 404,
  conflict: 409,
  too_large: 413,
  too_many: 429,
};

type NodeHttp = { Bindings: HttpBindings };

export interface ApiServer {
  /** Not yet listening. */
  socket: Server;
  stop(): void;
}

export function createApiServer(context: ApiContext, token: string): ApiServer {
  // The model providers' libraries rely on the standard Request and Response.
  const listener = getRequestListener(createApp(context, token).fetch, { overrideGlobalObjects: false });
  const socket = createServer({ IncomingMessage: WebSocketOnlyRequest }, listener);
  const dropFeedClients = serveFeed(socket, context.store, token);
  return {
    socket,
    stop() {
      socket.close();
      socket.closeAllConnections();
      dropFeedClients();
    },
  };
}

function createApp(context: ApiContext, token: string): Hono<NodeHttp> {
  const app = new Hono<NodeHttp>();
  const fail = (http: Context, status: ContentfulStatusCode, code: string, message: string) =>
    http.json({ error: { code, message } }, status);

  app.get("/healthz", (http) => http.json({ ok: true }));
  app.use(async (http, next) => {
    const fault = tokenFault(http.req.header("authorization"), token);
    return fault ? fail(http, 401, "unauthorized", fault) : next();
  });
  app.get("/v1/openapi.json", (http) => http.json(openApiDocument(ROUTES)));
  for (const route of ROUTES)
    app[route.method](route.path.replace(/{(\w+)}/g, ":$1"), (http) => answer(context, route, http));

  app.notFound((http) =>
    fail(http, 404, "not_found", `There is no route ${http.req.method} ${http.req.path}. See /v1/openapi.json.`),
  );
  app.onError((error, http) => {
    if (error instanceof Rejection) return fail(http, STATUSES[error.code], error.code, error.message);
    log.error("Can't answer a request", { route: `${http.req.method} ${http.req.path}`, cause: messageOf(error) });
    return fail(http, 500, "internal", `The brain failed: ${messageOf(error)}`);
  });
  return app;
}

/** Reads and writes through Node's own objects: a standard Request and Response would add a tenth to a short job. */
async function answer(context: ApiContext, route: Route, { req, env }: Context<NodeHttp>): Promise<Response> {
  const { incoming, outgoing } = env;
  const gone = new AbortController();
  outgoing.on("close", () => outgoing.writableFinished || gone.abort());
  const query = route.query && checked(route.query, req.query(), "query");
  const body = route.body && checked(route.body, parseJson(await readBody(incoming)), "body");
  const key = req.header("idempotency-key");
  const result = await route.handle({
    ...context,
    params: req.param(),
    query,
    body,
    signal: gone.signal,
    change: (work) => context.store.transact((tx) => (key ? once(tx, key, [req.path, body], work) : work(tx))),
  });
  if (result instanceof Response) return result;
  outgoing.statusCode = route.status ?? 200;
  outgoing.setHeader("content-type", "application/json").end(JSON.stringify(result));
  return RESPONSE_ALREADY_SENT;
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text || "{}");
  } catch (error) {
    throw new Rejection("invalid", `The body is not JSON: ${messageOf(error)}.`);
  }
}

function checked(schema: z.ZodType, given: unknown, part: string): unknown {
  const parsed = schema.safeParse(given);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues
    .slice(0, 5)
    .map(({ path, message }) => `${[part, ...path].join(".")}: ${message.slice(0, 200)}`);
  throw new Rejection("invalid", `${faults.join("; ")}.`);
}
