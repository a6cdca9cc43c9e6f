/** One request to a remote server, on a connection of its own, in whichever revision of MCP the server speaks. */
import {
  Client,
  extractWWWAuthenticateParams,
  type FetchLike,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import { z } from "zod";
import { RELEASE } from "../../../common/versions.ts";
import type { McpRequest } from "../results/reader.ts";
import { boundedFetch } from "./bounded-fetch.ts";
import type { Challenge } from "./sign-in-state.ts";

const CALL_TIMEOUT_MS = 5 * 60_000;
const PROBE_TIMEOUT_MS = 15_000;
const GOODBYE_MS = 2000;
const MAX_ANSWER_BYTES = 8 * 1024 * 1024;

/** The message doesn't name the redirect's target, because a server's URL may hold a key. */
const REDIRECTS =
  "it redirects, and that isn't followed. The owner must correct its url, which may lack a final slash.";

/** The SDK's warnings quote the server, which may quote the token. */
const NO_LOG = {};

export type Outcome =
  | { kind: "answered"; result: unknown }
  | { kind: "refused"; challenge: Challenge; wasCalled: boolean }
  /** `error` may quote the token. */
  | { kind: "failed"; error: unknown; wasCalled: boolean };

/**
 * Sends a tool call at most once. The SDK would repeat one after a 401, a redirect, a header mismatch or a request for
 * input. So it gets no OAuth provider and follows no redirect, it is handed the tool's definition, and it supplies no input.
 */
export async function requestRemote(
  url: string,
  headers: Record<string, string>,
  request: McpRequest,
  stop: AbortSignal,
): Promise<Outcome> {
  const halt = new AbortController();
  const signal = AbortSignal.any([stop, halt.signal]);
  let challenge: Challenge | undefined;
  let wasCalled = false;
  const watchedFetch: FetchLike = async (address, init) => {
    const response = await boundedFetch(address, init, MAX_ANSWER_BYTES, (error) => halt.abort(error));
    if (init?.method !== "POST") return response;
    // The token may expire while a call runs. If our answer to a ping is refused, that doesn't mean that the call was.
    if (wasCalled && JSON.parse(String(init.body)).method !== request.method) return response;
    challenge ??= challengeOf(response);
    if (challenge) halt.abort();
    else if (response.headers.has("location") && response.status >= 300) halt.abort(new Error(REDIRECTS));
    return response;
  };

  const opened: { client: Client; transport: StreamableHTTPClientTransport }[] = [];
  async function connect(mode: "auto" | "legacy"): Promise<Client> {
    signal.throwIfAborted();
    const client = new Client(
      { name: "farhand", version: RELEASE },
      {
        versionNegotiation: { mode, probe: { timeoutMs: PROBE_TIMEOUT_MS } },
        inputRequired: { autoFulfill: false },
        logger: NO_LOG,
      },
    );
    const transport = new StreamableHTTPClientTransport(new URL(url), {
      requestInit: { headers },
      fetch: watchedFetch,
    });
    // If a reply's stream breaks off for good, the SDK would wait for the timeout. setImmediate lets a reply that did
    // arrive settle first.
    const onRequestStreamEnd = () => void setImmediate(() => halt.abort(new Error("it hung up before it answered")));
    const send = transport.send.bind(transport);
    transport.send = (message, options) =>
      send(
        message,
        "method" in message && message.method === request.method ? { ...options, onRequestStreamEnd } : options,
      );
    opened.push({ client, transport });
    await client.connect(transport, { signal });
    return client;
  }

  try {
    // Some older servers answer the probe with a 500, or not at all. The SDK gives up on those.
    const client = await connect("auto").catch(() => connect("legacy"));
    const options = { signal, timeout: CALL_TIMEOUT_MS, allowInputRequired: true };
    if (request.method === "tools/call" && client.getProtocolEra() === "modern") {
      const toolDefinition = await definitionOf(client, request.params.name, signal);
      signal.throwIfAborted();
      wasCalled = true;
      return { kind: "answered", result: await client.callTool(request.params, { ...options, toolDefinition }) };
    }
    const { method, params } = request;
    wasCalled = method === "tools/call";
    return { kind: "answered", result: await client.request({ method, params }, z.looseObject({}), options) };
  } catch (error) {
    if (challenge) return { kind: "refused", challenge, wasCalled };
    const cause = halt.signal.aborted ? halt.signal.reason : error;
    return { kind: "failed", error: cause, wasCalled };
  } finally {
    for (const { client, transport } of opened) {
      // A server that misses this forgets the session by itself. Closing the transport abandons the request.
      const giveUp = setTimeout(() => void transport.close(), GOODBYE_MS);
      await transport.terminateSession().catch(() => {});
      clearTimeout(giveUp);
      await client.close();
    }
  }
}

/**
 * Looks up a tool's input schema, because revision 2026-07-28 copies some arguments into headers and the schema says
 * which. The output schema is left out, so that validation can never discard the result of a call that has run.
 */
async function definitionOf(client: Client, name: string, signal: AbortSignal) {
  // Most tools need no such header, so a failed listing doesn't stop the call.
  const listed = await client.listTools(undefined, { signal }).catch(() => undefined);
  const inputSchema = listed?.tools.find((tool) => tool.name === name)?.inputSchema ?? { type: "object" as const };
  return { name, inputSchema };
}

function challengeOf(response: Response): Challenge | undefined {
  const { scope, resourceMetadataUrl, error } = extractWWWAuthenticateParams(response);
  const lacksScope = response.status === 403 && error === "insufficient_scope";
  if (response.status !== 401 && !lacksScope) return undefined;
  return { scope, resourceMetadataUrl: resourceMetadataUrl?.href, lacksScope };
}
