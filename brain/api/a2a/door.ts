/** A2A over HTTP. It checks the token itself, so that every refusal is a JSON-RPC error. */
import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { isKnownVersion, MAX_BODY_BYTES, parseBody, VERSION, VERSION_HEADER } from "../../calls/a2a/protocol.ts";
import { Rejection } from "../../store/rejection.ts";
import { storedFile } from "../../store/stored-file.ts";
import { authenticate, type Caller, onRevoked } from "../auth/tokens.ts";
import { readBody } from "../http/body.ts";
import type { ApiContext } from "../http/route.ts";
import { RpcError, rpcFailureOf } from "./errors.ts";
import { answer } from "./methods.ts";
import { Envelope, RequestId } from "./requests.ts";
import { currentTask } from "./served-tasks.ts";
import { filesOfTask } from "./views.ts";

/** Proxies cut a stream that stays silent. */
const KEEP_ALIVE_MS = 15_000;

interface Exchange {
  incoming: IncomingMessage;
  outgoing: ServerResponse;
}

export async function serveRpc(context: ApiContext, { incoming, outgoing }: Exchange, url: string): Promise<void> {
  const over = new AbortController();
  outgoing.on("close", () => over.abort());
  let id: unknown = null;
  let caller: Caller | undefined;
  const framed = (body: object) => JSON.stringify({ jsonrpc: "2.0", id, ...body });
  try {
    caller = await authenticate(context.store, context.access, incoming, ["outsider"]);
    const stopListening = onRevoked(context.store, caller, () => outgoing.destroy());
    if (over.signal.aborted) return stopListening();
    outgoing.on("close", stopListening);

    const body = parseBody(new TextDecoder().decode(await readBody(incoming, MAX_BODY_BYTES, caller.outsider)));
    if (body === undefined) throw new RpcError("PARSE", "The body is not JSON, or has too many values.");
    id = RequestId.safeParse(Object(body).id).data ?? null;
    const { data: request } = Envelope.safeParse(body);
    if (!request) throw new RpcError("INVALID_REQUEST", 'Send one object with jsonrpc "2.0", id, method and params.');
    requireVersion(incoming);
    const answered = await answer(request.method, {
      ...context,
      caller,
      params: request.params,
      url,
      signal: over.signal,
    });
    if ("result" in answered) return void outgoing.setHeader("content-type", "application/json").end(framed(answered));

    outgoing.writeHead(200, { "content-type": "text/event-stream", "x-accel-buffering": "no" });
    const keepAlive = setInterval(() => outgoing.write(":\n\n"), KEEP_ALIVE_MS);
    try {
      for await (const result of answered.stream)
        if (!outgoing.write(`data: ${framed({ result })}\n\n`)) await once(outgoing, "drain", { signal: over.signal });
    } finally {
      clearInterval(keepAlive);
    }
    outgoing.end();
  } catch (thrown) {
    if (over.signal.aborted) return;
    // Until the token is known, the caller may be anybody.
    const { status, error } = rpcFailureOf(thrown, caller ? caller.outsider : "unknown");
    if (outgoing.headersSent) return void outgoing.end(`data: ${framed({ error })}\n\n`);
    if (status === 401) outgoing.setHeader("www-authenticate", "Bearer");
    outgoing.writeHead(status, { "content-type": "application/json" }).end(framed({ error }));
  }
}

/** A2A says that a request with no version is of 0.3. */
function requireVersion({ headers, url = "" }: IncomingMessage): void {
  const version = headers[VERSION_HEADER.toLowerCase()] ?? new URLSearchParams(url.split("?")[1]).get(VERSION_HEADER);
  if (!isKnownVersion(String(version)))
    throw new RpcError(
      "VERSION_NOT_SUPPORTED",
      `Only A2A ${VERSION} is served. Send \`${VERSION_HEADER}: ${VERSION}\`.`,
    );
}

/** For a file that didn't fit in an answer. */
export async function serveFile({ store, access }: ApiContext, incoming: IncomingMessage, taskId: string, id: string) {
  const caller = await authenticate(store, access, incoming, ["outsider"]);
  const task = await currentTask(store, caller, taskId).catch((error) =>
    error instanceof RpcError ? undefined : Promise.reject(error),
  );
  const isOfTask = task && (await filesOfTask(store.db, task).where("files.id", "=", id).executeTakeFirst());
  const file = isOfTask && (await storedFile(store.db, id));
  if (!file) throw new Rejection("not_found", "That task has no such file.");
  return new Response(Buffer.from(file.bytes), { headers: { "content-type": "application/octet-stream" } });
}
