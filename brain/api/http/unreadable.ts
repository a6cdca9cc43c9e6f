/** Answers, in the API's own form, the requests that never reach a route. */
import { STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { RequestError } from "@hono/node-server";
import { codeOf } from "../../../common/problem.ts";
import { Rejection } from "../../store/rejection.ts";
import { type Failure, failureOf } from "./failure.ts";

/** A verdict's query may list 10,000 characters of paths, and a character may take nine bytes there. */
export const MAX_HEAD_BYTES = 128 * 1024;
/** Closing a socket with unread bytes resets it, and a client that is still sending would never see the answer. */
const LINGER_MS = 1000;

const failure = (status: number, code: string, message: string): Failure => ({
  status,
  body: { error: { code, message } },
});

/** Writes an error response directly to a socket that Node's HTTP server no longer handles, and closes it. */
export function closeWith(socket: Duplex, { status, body }: Failure): void {
  const text = JSON.stringify(body);
  const headers = ["Content-Type: application/json", "Connection: close", `Content-Length: ${Buffer.byteLength(text)}`];
  socket.end([`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, ...headers, "", text].join("\r\n")).resume();
  setTimeout(() => socket.destroy(), LINGER_MS).unref();
}

function failureOfParsing(code = ""): Failure | undefined {
  if (code === "HPE_HEADER_OVERFLOW")
    return failure(431, "too_large", `A request's address and headers are at most ${MAX_HEAD_BYTES} bytes.`);
  if (code === "ERR_HTTP_REQUEST_TIMEOUT") return failure(408, "invalid", "The request took too long to arrive.");
  return code.startsWith("HPE_") ? failure(400, "invalid", `The request is not valid HTTP (${code}).`) : undefined;
}

/** For the server's `clientError`. Node keeps the connection's current response in `_httpMessage`. */
export function refuseUnparsed(error: Error, socket: Duplex & { _httpMessage?: { headersSent: boolean } }): void {
  // Node reports another error for each further chunk of a request that was already refused.
  if (socket.writableEnded) return;
  const answer = failureOfParsing(codeOf(error));
  if (answer && socket.writable && !socket._httpMessage?.headersSent) closeWith(socket, answer);
  else socket.destroy();
}

/** Answers a request whose URL Hono can't parse. */
export function refuseBadAddress(error: unknown): Response {
  const cause =
    error instanceof RequestError ? new Rejection("invalid", "The request's address or Host isn't valid.") : error;
  const { status, body } = failureOf(cause, "unknown");
  return Response.json(body, { status });
}

/** For a request that no handler took. */
export function refuseUnrouted(operations: { method: string; path: string }[], method: string, path: string): Response {
  const parts = path.split("/");
  const fits = (known: string[]) =>
    known.length === parts.length &&
    known.every((part, index) => (part.startsWith("{") ? parts[index] : part === parts[index]));
  const allowed = new Set(operations.filter((one) => fits(one.path.split("/"))).map((one) => one.method.toUpperCase()));
  if (allowed.size === 0)
    throw new Rejection("not_found", `There is no route ${method} ${path}. See /v1/openapi.json.`);
  if (allowed.has(method)) throw new Rejection("invalid", `${path} is a WebSocket. Ask for an upgrade.`);
  const allow = [...allowed].join(", ");
  const { status, body } = failure(405, "method_not_allowed", `${path} takes ${allow}, and not ${method}.`);
  return Response.json(body, { status, headers: { allow } });
}
