import { once as nextEvent } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { type Duplex, pipeline } from "node:stream";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type Context, Hono } from "hono";
import { matchedRoutes } from "hono/route";
import { INSTALLER_PATH } from "../../common/daemon-package.ts";
import { FORWARD_PATH } from "../../common/forward.ts";
import { TUNNEL_PATH } from "../../common/tunnel.ts";
import { TIME_ZONE_HEADER } from "../../common/zoned-time.ts";
import { readInstaller } from "../machines/daemon-package.ts";
import { noteClientZone } from "../models/zone-change.ts";
import { checked, parseJson } from "../store/checked.ts";
import { checkKey, once } from "../store/idempotency.ts";
import { Outage } from "../store/outage.ts";
import { Rejection } from "../store/rejection.ts";
import { a2aRoutes } from "./a2a/routes.ts";
import { requireOwnHost, requireOwnPage, SIGN_IN_PATH, SignIn, signIn } from "./auth/browsers.ts";
import { authenticate, type Caller, type OpenTo, onRevoked } from "./auth/tokens.ts";
import { readBody } from "./http/body.ts";
import { dashboardFile } from "./http/dashboard-files.ts";
import { failureOf } from "./http/failure.ts";
import { FEED_PATH, feedSocket } from "./http/feed-socket.ts";
import { forwardSocket } from "./http/forward-socket.ts";
import { Streamed } from "./http/output-response.ts";
import { previewSite } from "./http/preview-site.ts";
import type { ApiContext, Route } from "./http/route.ts";
import { tunnelSocket } from "./http/tunnel-socket.ts";
import { MAX_HEAD_BYTES, refuseBadAddress, refuseUnparsed, refuseUnrouted } from "./http/unreadable.ts";
import { serveUpgrades } from "./http/upgrades.ts";
import { WebSocketOnlyRequest } from "./http/websocket-only.ts";
import { type Operation, OTHER_OPERATIONS, openApiDocument } from "./openapi.ts";
import { isPreviewHost, PREVIEW_NAMES_PATH, previewAt } from "./previews/hosts.ts";
import { approvalRoutes } from "./routes/approval-routes.ts";
import { dashboardRoutes } from "./routes/dashboard-routes.ts";
import { fileRoutes } from "./routes/file-routes.ts";
import { createHookTaker, HOOK_PATH } from "./routes/hook-route.ts";
import { idRoutes } from "./routes/id-routes.ts";
import { jobRoutes } from "./routes/job-routes.ts";
import { machineRoutes } from "./routes/machine-routes.ts";
import { mcpRoutes } from "./routes/mcp-routes.ts";
import { memoryRoutes } from "./routes/memory-routes.ts";
import { mendingRoutes } from "./routes/mending-routes.ts";
import { messageRoutes } from "./routes/message-routes.ts";
import { createMetrics } from "./routes/metrics.ts";
import { modelRoutes } from "./routes/model-routes.ts";
import { passkeyRoutes } from "./routes/passkey-routes.ts";
import { pluginRoutes } from "./routes/plugin-routes.ts";
import { portRoutes } from "./routes/port-routes.ts";
import { pushRoutes } from "./routes/push-routes.ts";
import { sessionRoutes } from "./routes/session-routes.ts";
import { taskRoutes } from "./routes/task-routes.ts";
import { threadRoutes } from "./routes/thread-routes.ts";
import { tokenRoutes } from "./routes/token-routes.ts";
import { triggerRoutes } from "./routes/trigger-routes.ts";
import { usageRoutes } from "./routes/usage-routes.ts";
import { watchdogRoutes } from "./routes/watchdog-routes.ts";

const ROUTES = [
  ...machineRoutes,
  ...jobRoutes,
  ...approvalRoutes,
  ...passkeyRoutes,
  ...messageRoutes,
  ...threadRoutes,
  ...triggerRoutes,
  ...taskRoutes,
  ...portRoutes,
  ...fileRoutes,
  ...idRoutes,
  ...sessionRoutes,
  ...mendingRoutes,
  ...usageRoutes,
  ...memoryRoutes,
  ...tokenRoutes,
  ...dashboardRoutes,
  ...pushRoutes,
  ...modelRoutes,
  ...mcpRoutes,
  ...pluginRoutes,
  ...watchdogRoutes,
];
const OPERATIONS: Operation[] = [...OTHER_OPERATIONS, ...ROUTES];
/** How long running requests get to finish at shutdown. Slower ones are disconnected, and their clients retry. */
const DRAIN_MS = 1000;

type NodeHttp = { Bindings: HttpBindings; Variables: { caller: Caller } };

interface ApiOptions {
  /** If undefined, the server uses plain HTTP. */
  tls: { cert: Buffer; key: Buffer } | undefined;
  acceptLink(connection: Duplex): void;
}

export interface ApiServer {
  /** Not yet listening. */
  socket: Server;
  stop(): Promise<void>;
}

export function createApiServer(context: ApiContext, { tls, acceptLink }: ApiOptions): ApiServer {
  // The model providers' libraries rely on the standard Request and Response.
  const api = getRequestListener(createApp(context).fetch, {
    overrideGlobalObjects: false,
    errorHandler: refuseBadAddress,
  });
  const previews = previewSite(context);
  const listener: RequestListener = (request, response) =>
    void (isPreviewHost(request.headers.host) ? previews.request : api)(request, response);
  const options = { IncomingMessage: WebSocketOnlyRequest, maxHeaderSize: MAX_HEAD_BYTES };
  const socket = tls ? createSecureServer({ ...options, ...tls }, listener) : createServer(options, listener);
  socket.on("clientError", refuseUnparsed);
  const feed = feedSocket(context.store, context.access);
  const forward = forwardSocket(context);
  const routes = { [FEED_PATH]: feed, [FORWARD_PATH]: forward, [TUNNEL_PATH]: tunnelSocket(acceptLink) };
  serveUpgrades(socket, routes, previews.upgrade);
  return {
    socket,
    async stop() {
      socket.close();
      for (const client of [...feed.sockets.clients, ...forward.sockets.clients]) client.terminate();
      previews.close();
      // A rejection only means that the time ran out.
      await nextEvent(socket, "close", { signal: AbortSignal.timeout(DRAIN_MS) }).catch(() => {});
      socket.closeAllConnections();
    },
  };
}

const pattern = (path: string) => path.replace(/{(\w+)}/g, ":$1");

/** The scopes allowed for each method and path pattern. A handler that isn't listed needs the scope `full`. */
const OPEN_TO = new Map(
  OPERATIONS.map(({ method, path, openTo }) => [`${method.toUpperCase()} ${pattern(path)}`, openTo]),
);

function openToOf(http: Context): OpenTo | undefined {
  const handler = matchedRoutes(http).find(({ method }) => method !== "ALL");
  return handler && OPEN_TO.get(`${handler.method} ${handler.path}`);
}

function createApp(context: ApiContext): Hono<NodeHttp> {
  const app = new Hono<NodeHttp>();
  const { store, access } = context;
  const metrics = createMetrics(store, context.fetchers);
  app.use(({ env }, next) => {
    // A job's output must never be taken for a page or a script, nor be kept by a browser or a proxy.
    env.outgoing.setHeader("x-content-type-options", "nosniff").setHeader("cache-control", "no-store");
    const began = performance.now();
    env.outgoing.once("finish", () => metrics.noteAnswer(env.outgoing.statusCode, performance.now() - began));
    return next();
  });
  app.on("GET", ["/", "/assets/:name"], ({ req, env }) => {
    requireOwnHost(access, env.incoming.headers);
    return dashboardFile(req.param("name") ?? "index.html", req.header("accept-encoding"));
  });
  app.post(SIGN_IN_PATH, async ({ env: { incoming } }) => {
    requireOwnPage(access, incoming);
    const { secret } = checked(SignIn, parseJson(String(await readBody(incoming))), "body");
    const cookie = await store.transact((tx) => signIn(tx, access, secret, incoming.headers));
    return Response.json({}, { headers: { "set-cookie": cookie } });
  });
  app.get(INSTALLER_PATH, async (http) => http.text(String(await readInstaller())));
  app.get(PREVIEW_NAMES_PATH, (http) => {
    if (previewAt(access, http.req.query("domain") ?? "", true)) return http.json({});
    throw new Rejection("unauthorized", "That is no preview's name, which this route takes in place of a token.");
  });
  app.get("/livez", (http) => http.json({ ok: true }));
  app.on("GET", ["/healthz", "/readyz"], async (http) => {
    const message = (await store.trouble()) ?? (context.isReady() ? undefined : "The brain isn't ready.");
    return message ? http.json({ error: { code: "unavailable", message } }, 503) : http.json({ ok: true });
  });
  app.route("/", a2aRoutes(context));
  const takeHook = createHookTaker(context);
  app.post(pattern(HOOK_PATH), async ({ req, env: { incoming, outgoing } }) => {
    await takeHook(req.param("name") ?? "", incoming);
    outgoing.writeHead(202, { "content-type": "application/json" }).end("{}");
    return RESPONSE_ALREADY_SENT;
  });
  app.use(async (http, next) => {
    const caller = await authenticate(store, access, http.env.incoming, openToOf(http));
    const { outgoing } = http.env;
    outgoing.on(
      "close",
      onRevoked(context.store, caller, () => outgoing.destroy()),
    );
    http.set("caller", caller);
    const zone = http.req.header(TIME_ZONE_HEADER);
    if (zone && caller.scope === "full")
      await noteClientZone(store, zone, http.req.method === "POST" && http.req.path === "/v1/messages");
    await next();
  });
  // Refuse messages while storage is failing or nearly full: a message might fit, but not the work that it asks for.
  // Requests to stop work are still attempted.
  app.post("/v1/messages", async (_http, next) => {
    const trouble = await store.trouble();
    if (trouble) throw new Outage(trouble);
    await next();
  });
  app.get("/metrics", metrics.scrape);
  let document: object | undefined;
  app.get("/v1/openapi.json", (http) => {
    document ??= openApiDocument(OPERATIONS);
    return http.json(document);
  });
  for (const route of ROUTES) app[route.method](pattern(route.path), (http) => answer(context, route, http));

  app.notFound(({ req }) => refuseUnrouted(OPERATIONS, req.method, req.path));
  app.onError((error, { req, get }) => {
    const { status, body } = failureOf(error, `${req.method} ${req.path}`, get("caller")?.outsider);
    return Response.json(body, { status });
  });
  return app;
}

/** Uses Node's own request and response objects. A standard Request and Response would make a short job 10% slower. */
async function answer(context: ApiContext, route: Route, { req, env, get }: Context<NodeHttp>): Promise<Response> {
  const { incoming, outgoing } = env;
  const gone = new AbortController();
  outgoing.on("close", () => outgoing.writableFinished || gone.abort());
  const query = route.query && checked(route.query, req.query(), "query");
  const caller = get("caller");
  const readText = async () => new TextDecoder().decode(await readBody(incoming, route.maxBodyBytes, caller.outsider));
  const body = route.body && checked(route.body, parseJson(await readText()), "body");
  const key = req.header("idempotency-key");
  if (key) checkKey(key);
  const result = await route.handle({
    ...context,
    params: req.param(),
    query,
    body,
    caller,
    signal: gone.signal,
    origin: `${"encrypted" in incoming.socket ? "https" : "http"}://${incoming.headers.host}`,
    change: (work) =>
      context.store.transact((tx) => (key ? once(tx, key, [req.path, body], work, caller.outsider) : work(tx))),
  });
  if (result instanceof Response) return result;
  if (result instanceof Streamed) {
    outgoing.setHeader("content-type", result.type).flushHeaders();
    // A failure cuts the connection, which is how the reader learns of it.
    pipeline(result.chunks, outgoing, () => {});
    return RESPONSE_ALREADY_SENT;
  }
  outgoing.statusCode = route.status ?? 200;
  outgoing.setHeader("content-type", "application/json").end(JSON.stringify(result));
  return RESPONSE_ALREADY_SENT;
}
