import { z } from "zod";
import { FeedEntry } from "../../common/api/feed-views.ts";
import { ErrorView } from "../../common/api/views.ts";
import { FORWARD_PATH } from "../../common/forward.ts";
import { TUNNEL_PATH } from "../../common/tunnel.ts";
import { RELEASE } from "../../common/versions.ts";
import { MAX_KEY_LENGTH } from "../store/idempotency.ts";
import { SIGN_IN_PATH, SignIn } from "./auth/browsers.ts";
import { FEED_OPEN_TO, FEED_PATH, FeedQuery } from "./http/feed-socket.ts";
import { ForwardQuery } from "./http/forward-socket.ts";
import type { Route } from "./http/route.ts";
import { PREVIEW_NAMES_PATH } from "./previews/hosts.ts";
import { HOOK_PATH } from "./routes/hook-route.ts";

export type Operation = Omit<Route, "handle" | "status" | "answer"> & {
  answer?: Route["answer"];
  status?: number;
  /** What the answer means. */
  outcome?: string;
  /** It takes no token. */
  isPublic?: boolean;
};

type JsonSchema = z.core.JSONSchema.BaseSchema;

const Ok = z.object({ ok: z.boolean() }).meta({ id: "HealthView" });
const probe = (path: string, id: string, summary: string): Operation => ({
  method: "get",
  path,
  id,
  summary,
  answer: Ok,
  isPublic: true,
});

/** The operations that the server handles directly, without a Route. */
export const OTHER_OPERATIONS: Operation[] = [
  probe("/healthz", "checkHealth", "Whether the brain is ready and can write."),
  probe("/readyz", "checkReadiness", "The same as /healthz."),
  probe("/livez", "checkLiveness", "Whether the brain's process answers, with or without its database."),
  {
    method: "get",
    path: "/metrics",
    id: "getMetrics",
    openTo: ["read"],
    summary: "Prometheus metrics.",
    answer: ["text/plain"],
  },
  {
    method: "get",
    path: "/v1/openapi.json",
    id: "getOpenApiDocument",
    openTo: ["read", "outsider"],
    summary: "This document.",
    answer: z.looseObject({}),
  },
  {
    method: "get",
    path: TUNNEL_PATH,
    id: "openLink",
    isPublic: true,
    summary: "A WebSocket for daemons that can't reach the gRPC port. They prove themselves by TLS inside it.",
    status: 101,
    outcome: "Binary messages carry the connection's bytes.",
  },
  {
    method: "post",
    path: HOOK_PATH,
    id: "receiveHook",
    isPublic: true,
    summary: "GitHub's webhook, or a generic one. Its body is signed in X-Hub-Signature-256.",
    status: 202,
    outcome: "Stored.",
  },
  {
    method: "post",
    path: SIGN_IN_PATH,
    id: "signIn",
    isPublic: true,
    summary: "Trade a sign-in link's secret for a cookie, from the dashboard's own page.",
    body: SignIn,
    outcome: "The cookie is set.",
  },
  {
    method: "get",
    path: PREVIEW_NAMES_PATH,
    id: "checkPreviewName",
    isPublic: true,
    summary: "Whether a host name is a preview's, for a proxy that gets certificates on demand.",
    query: z.object({ domain: z.string() }),
    outcome: "It is.",
  },
  {
    method: "get",
    path: FORWARD_PATH,
    id: "forwardPort",
    summary: "A WebSocket that carries one TCP connection to a task's port.",
    query: ForwardQuery,
    status: 101,
    outcome: "Binary messages carry the bytes. An empty one says that its sender has finished.",
  },
  {
    method: "get",
    path: FEED_PATH,
    id: "followFeed",
    openTo: FEED_OPEN_TO,
    summary: "A WebSocket of messages and of changes to tasks, jobs, approvals, incidents and machines, in order.",
    query: FeedQuery,
    status: 101,
    outcome: "Each WebSocket message is one entry.",
    answer: FeedEntry,
  },
];

const SCHEMAS = "#/components/schemas/";

/** Most languages' regular expressions have no `\p`. */
export const portablePattern = (pattern: string) =>
  pattern
    .replaceAll("\\P{Cc}", "[^\\p{Cc}]")
    .replaceAll("\\p{Cc}[", "\\p{Cc}\\[")
    .replaceAll("\\p{Cc}", "\\x00-\\x1f\\x7f-\\x9f");

function forOtherLanguages({ zodSchema, jsonSchema }: { zodSchema: z.core.$ZodTypes; jsonSchema: JsonSchema }): void {
  const { def } = zodSchema._zod;
  // A query flag is parsed from a string, but only boolean values are valid, so document it as a boolean.
  if (def.type === "pipe" && def.out._zod.def.type === "boolean") jsonSchema.type = "boolean";
  if (jsonSchema.pattern) jsonSchema.pattern = portablePattern(jsonSchema.pattern);
  // Generators refuse `items: false`. A tuple's `maxItems` says the same.
  if (jsonSchema.items === false) delete jsonSchema.items;
}

/** Converts schemas, and collects the named ones. A schema is named by its `.meta({id})`. */
class Schemas {
  readonly named: Record<string, JsonSchema> = {};

  /** Converts in zod's input mode, so that a response's schema allows the fields that later releases add. */
  convert(schema: z.ZodType): JsonSchema {
    // Wrap the schema in an object, so that a named schema becomes a reference even at the top level.
    const converted = JSON.stringify(
      z.toJSONSchema(z.object({ schema }), { io: "input", override: forOtherLanguages }),
    );
    const { properties, $defs } = JSON.parse(converted.replaceAll('"#/$defs/', `"${SCHEMAS}`));
    Object.assign(this.named, $defs);
    return properties.schema;
  }

  /** A schema with no name of its own gets `name`. */
  json(schema: z.ZodType, name: string) {
    const converted = this.convert(schema);
    if (!converted.$ref) this.named[name] = converted;
    return { "application/json": { schema: { $ref: converted.$ref ?? SCHEMAS + name } } };
  }
}

function parametersOf(schemas: Schemas, { method, path, query, isPublic }: Operation) {
  const { properties = {}, required = [] } = query ? schemas.convert(query) : ({} as JsonSchema);
  const key = { name: "Idempotency-Key", in: "header", schema: { type: "string", maxLength: MAX_KEY_LENGTH } };
  return [
    ...Array.from(path.matchAll(/{(\w+)}/g), ([, name]) => ({
      name,
      in: "path",
      required: true,
      schema: { type: "string" },
    })),
    ...Object.entries(properties).map(([name, schema]) => ({
      name,
      in: "query",
      required: required.includes(name) || undefined,
      schema,
    })),
    ...(method === "post" && !isPublic ? [key] : []),
  ];
}

function describe(schemas: Schemas, operation: Operation) {
  const { id, summary, body, answer, status = 200, outcome = "Done.", openTo = [], isPublic } = operation;
  const name = id.replace(/^./, (first) => first.toUpperCase());
  const scopes = ["full", ...openTo];
  const content = Array.isArray(answer)
    ? Object.fromEntries(
        answer.map((type) => [
          type,
          { schema: { type: "string", format: type.startsWith("text/") ? undefined : "binary" } },
        ]),
      )
    : answer && schemas.json(answer, `${name}Response`);
  return {
    operationId: id,
    summary,
    ...(isPublic ? { security: [] } : { description: `Token scopes: ${scopes.join(", ")}.`, "x-scopes": scopes }),
    parameters: parametersOf(schemas, operation),
    // A missing body is read as {}.
    requestBody: body && {
      required: !body.safeParse({}).success || undefined,
      content: schemas.json(body, `${name}Request`),
    },
    responses: { [status]: { description: outcome, content }, default: { $ref: "#/components/responses/Error" } },
  };
}

export function openApiDocument(operations: Operation[]): object {
  const schemas = new Schemas();
  const paths: Record<string, Record<string, object>> = {};
  for (const operation of operations)
    paths[operation.path] = { ...paths[operation.path], [operation.method]: describe(schemas, operation) };
  return {
    openapi: "3.1.0",
    info: { title: "Farhand", version: RELEASE },
    security: [{ token: [] }],
    paths,
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      responses: { Error: { description: "What went wrong.", content: schemas.json(ErrorView, "ErrorView") } },
      schemas: schemas.named,
    },
  };
}
