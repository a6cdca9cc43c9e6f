/** Remote MCP servers made of the official SDK, and an OAuth provider made of oidc-provider, all on loopback. */
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { McpServer as OlderServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import { createMcpHandler, inputRequired, McpServer } from "@modelcontextprotocol/server";
import Provider from "oidc-provider";
import { z } from "zod";
import { listenForTest, startHost } from "../test-host.ts";

const text = (text) => ({ content: [{ type: "text", text }] });

function currentHandler(legacy) {
  const make = () => {
    const server = new McpServer({ name: "current", version: "1" });
    server.registerTool("echo", { inputSchema: z.object({ say: z.string() }) }, ({ say }) => text(say));
    const region = z.string().meta({ "x-mcp-header": "Region" });
    server.registerTool("deploy", { inputSchema: z.object({ region }) }, ({ region }) => text(`Deployed to ${region}`));
    server.registerTool("resume", {}, () => inputRequired({ requestState: "half done" }));
    return server;
  };
  return createMcpHandler(make, { legacy }).fetch;
}

function olderHandler() {
  const sessions = new Map();
  return async (request) => {
    let transport = sessions.get(request.headers.get("mcp-session-id"));
    if (!transport) {
      const server = new OlderServer({ name: "older", version: "1" });
      server.registerTool("echo", { inputSchema: { say: z.string() } }, ({ say }) => text(say));
      transport = new WebStandardStreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => void sessions.set(id, transport),
      });
      await server.connect(transport);
    }
    return request.method === "GET" ? new Response(null, { status: 405 }) : transport.handleRequest(request);
  };
}

const HANDLERS = {
  older: olderHandler,
  current: () => currentHandler("reject"),
  both: () => currentHandler("stateless"),
};

/**
 * `generation` is a key of HANDLERS. With a `provider`, it takes only that one's tokens for this very server.
 * `intercept(method, request)` may give a Response in the server's place.
 */
export async function startMcpServer(generation, provider = undefined) {
  const handle = HANDLERS[generation]();
  const methodOf = ({ body }) => (body.length > 0 ? JSON.parse(body).method : undefined);
  async function answer(request) {
    const { method, url, headers, body } = request;
    const intercepted = await server.intercept(methodOf(request), request);
    if (intercepted) return intercepted;
    if (url === "/about" && provider)
      return Response.json({ resource: server.url, authorization_servers: [provider.issuer] });
    if (url !== "/mcp") return new Response(null, { status: 404 });
    if (provider && !(await provider.accepts(headers.authorization?.slice("Bearer ".length), server.url)))
      return server.challenge(401, 'scope="read"');
    return handle(new Request(server.url, { method, headers, body: method === "POST" ? body : undefined }));
  }
  const host = await startHost(
    async (request, response) => {
      const given = await answer(request);
      response.writeHead(given.status, Object.fromEntries(given.headers));
      for await (const chunk of given.body ?? []) response.write(chunk);
      response.end();
    },
    { tls: false },
  );
  const origin = `http://127.0.0.1:${host.port}`;
  const server = {
    url: `${origin}/mcp`,
    seen: host.seen,
    intercept: (_method, _request) => undefined,
    methods: () => host.seen.map(methodOf).filter(Boolean),
    calls: () => server.methods().filter((method) => method === "tools/call").length,
    challenge: (status, fields) =>
      new Response(null, {
        status,
        headers: { "www-authenticate": `Bearer resource_metadata="${origin}/about", ${fields}` },
      }),
  };
  return server;
}

/** It rotates refresh tokens, and revokes a whole sign-in when one is used twice. `intercept` is Koa middleware. */
export async function startOAuthProvider({ clients = [], registration = true } = {}) {
  const http = createServer();
  const issuer = `http://127.0.0.1:${await listenForTest(http)}`;
  const oidc = new Provider(issuer, {
    clients,
    scopes: ["openid", "offline_access", "read", "write"],
    rotateRefreshToken: true,
    findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    ttl: { AccessToken: 3600, RefreshToken: 86_400, Grant: 86_400, Session: 3600, Interaction: 600 },
    features: {
      registration: { enabled: registration },
      revocation: { enabled: true },
      resourceIndicators: { getResourceServerInfo: (_context, audience) => ({ audience, scope: "read write" }) },
    },
  });
  const provider = {
    issuer,
    /** Every token that it has given out. */
    issued: [],
    refreshes: 0,
    intercept: (_context, next) => next(),
    accepts: async (token, audience) => (await oidc.AccessToken.find(token))?.aud === audience,
    revoke: async (token) => ((await oidc.AccessToken.find(token)) ?? (await oidc.RefreshToken.find(token))).destroy(),
    isLive: async (refreshToken) => Boolean((await oidc.RefreshToken.find(refreshToken))?.isValid),
  };
  oidc.use(async (context, next) => {
    await provider.intercept(context, next);
    if (context.oidc?.params?.grant_type === "refresh_token") provider.refreshes++;
    provider.issued.push(...[context.body?.access_token, context.body?.refresh_token].filter(Boolean));
  });
  http.on("request", oidc.callback());
  return provider;
}

/** Signs in and agrees on the provider's pages, as a browser would. Returns the address that it is then sent to. */
export async function agreeInBrowser(page, { refuse = false } = {}) {
  const cookies = new Map();
  const { origin } = new URL(page);
  let form;
  while (new URL(page).origin === origin) {
    const headers = { cookie: [...cookies.values()].join("; ") };
    const response = await fetch(page, { method: form ? "POST" : "GET", body: form, headers, redirect: "manual" });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    const [html, location] = [await response.text(), response.headers.get("location")];
    if (response.status >= 400) throw new Error(html);
    const prompt = location || refuse ? undefined : /name="prompt" value="(\w+)"/.exec(html)[1];
    form = prompt && new URLSearchParams({ prompt, login: "owner", password: "any" });
    page = new URL(location ?? (refuse ? `${page}/abort` : page), page).href;
  }
  return page;
}
