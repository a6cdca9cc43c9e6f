import { z } from "zod";
import { FeedEntry } from "../../common/api/feed-views.ts";
import { ErrorView } from "../../common/api/views.ts";
import { FORWARD_PATH } from "../../common/forward.ts";
import { TUNNEL_PATH } from "../../common/tunnel.ts";
import { RELEASE } from "../../common/versions.ts";
import { SIGN_IN_PATH, SignIn } from "./auth/browsers.ts";
import { FEED_PATH, FeedQuery } from "./http/feed-socket.ts";
import { ForwardQuery } from "./http/forward-socket.ts";
import type { Route } from "./http/route.ts";
import { PREVIEW_NAMES_PATH } from "./previews/hosts.ts";
import { HOOK_PATH } from "./routes/hook-route.ts";

/** Read as input, an answer's schema stays open to the fields that later releases add. */
function jsonSchema(schema: z.ZodType) {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: "input" });
  return rest;
}

const json = (schema: z.ZodType) => ({ "application/json": { schema: jsonSchema(schema) } });

function parameters({ method, path, query }: Pick<Route, "method" | "path" | "query">) {
  const text = { type: "string" };
  return [
    ...Array.from(path.matchAll(/{(\w+)}/g), ([, name]) => ({ name, in: "path", required: true, schema: text })),
    ...Object.entries((query && jsonSchema(query).properties) ?? {}).map(([name, schema]) => ({
      name,
      in: "query",
      schema,
    })),
    ...(method === "post" ? [{ name: "Idempotency-Key", in: "header", schema: text }] : []),
  ];
}

const probe = (summary: string) => ({ get: { summary, security: [], responses: { 200: { description: "It is." } } } });

export function openApiDocument(routes: Route[]): object {
  const failure = { $ref: "#/components/responses/Error" };
  const paths: Record<string, Record<string, object>> = {
    "/healthz": probe("Whether the brain is ready and can write."),
    "/readyz": probe("The same as /healthz."),
    "/livez": probe("Whether the brain's process answers, with or without its database."),
    "/v1/openapi.json": { get: { summary: "This document.", responses: { 200: { description: "It." } } } },
    "/metrics": { get: { summary: "Prometheus metrics.", responses: { 200: { description: "In its text format." } } } },
    [TUNNEL_PATH]: {
      get: {
        summary: "A WebSocket for daemons that can't reach the gRPC port. They prove themselves by TLS inside it.",
        security: [],
        responses: { 101: { description: "Binary messages carry the connection's bytes." } },
      },
    },
    [HOOK_PATH]: {
      post: {
        summary: "GitHub's webhook, or a generic one. Its body is signed in X-Hub-Signature-256.",
        security: [],
        parameters: parameters({ method: "get", path: HOOK_PATH }),
        responses: { 202: { description: "Stored." }, default: failure },
      },
    },
    [SIGN_IN_PATH]: {
      post: {
        summary: "Trade a sign-in link's secret for a cookie, from the dashboard's own page.",
        security: [],
        requestBody: { content: json(SignIn) },
        responses: { 200: { description: "The cookie is set." }, default: failure },
      },
    },
    [PREVIEW_NAMES_PATH]: {
      get: {
        summary: "Whether a host name is a preview's, for a proxy that gets certificates on demand.",
        security: [],
        parameters: parameters({ method: "get", path: PREVIEW_NAMES_PATH, query: z.object({ domain: z.string() }) }),
        responses: { 200: { description: "It is." }, default: failure },
      },
    },
    [FORWARD_PATH]: {
      get: {
        summary: "A WebSocket that carries one TCP connection to a task's port.",
        parameters: parameters({ method: "get", path: FORWARD_PATH, query: ForwardQuery }),
        responses: {
          101: { description: "Binary messages carry the bytes. An empty one says that its sender has finished." },
          default: failure,
        },
      },
    },
    [FEED_PATH]: {
      get: {
        summary: "A WebSocket of messages and of changes to tasks, jobs, approvals, incidents and machines, in order.",
        parameters: parameters({ method: "get", path: FEED_PATH, query: FeedQuery }),
        responses: {
          101: { description: "Each WebSocket message is one entry.", content: json(FeedEntry) },
          default: failure,
        },
      },
    },
  };
  for (const route of routes) {
    const { method, path, summary, body, answer, status = 200 } = route;
    const content = Array.isArray(answer) ? Object.fromEntries(answer.map((type) => [type, {}])) : json(answer);
    paths[path] = {
      ...paths[path],
      [method]: {
        operationId: route.id,
        summary,
        parameters: parameters(route),
        requestBody: body && { content: json(body) },
        responses: { [status]: { description: "Done.", content }, default: failure },
      },
    };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Farhand", version: RELEASE },
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      responses: { Error: { description: "What went wrong.", content: json(ErrorView) } },
    },
  };
}
