/**
 * A minimal gRPC client, directly on HTTP/2. The brain uses grpc-js, but its client can't use a connection made through
 * a WebSocket, and would add megabytes to an idle daemon.
 */
import type { ClientHttp2Session, IncomingHttpHeaders } from "node:http2";
import { unescape as percentDecode } from "node:querystring";
import { headerFor, messageSplitter } from "../../common/length-prefixed.ts";
import { MAX_FRAME_BYTES } from "../../common/limits.ts";
import { messageOf } from "../../common/problem.ts";
import { MalformedFrame } from "../jobs/validation.ts";

/** The first header byte is gRPC's compression flag. Compression is never offered. */
const FRAMING = { headerBytes: 5, maxBytes: MAX_FRAME_BYTES };
/** Writes are split, because a TLS connection keeps buffers as large as its largest write until it closes. */
const WRITE_BYTES = 64 * 1024;

export interface Method<Request, Response> {
  path: string;
  requestSerialize(request: Request): Buffer;
  responseDeserialize(bytes: Buffer): Response;
}

interface Listener<Response> {
  message(response: Response): void;
  /** Called once, after the last message. With no error, the server ended the call with OK. */
  end(error?: Error): void;
}

export function startCall<Request, Response>(
  session: ClientHttp2Session,
  method: Method<Request, Response>,
  on: Listener<Response>,
) {
  const stream = session.request({
    ":method": "POST",
    ":path": method.path,
    "content-type": "application/grpc",
    te: "trailers",
  });
  const split = messageSplitter(FRAMING);
  let outcome: Error | undefined = new Error("the connection dropped");
  let ended = false;

  function end(error: Error | undefined): void {
    if (!ended) on.end(error);
    ended = true;
  }

  /** A call that fails at once has its status in its headers, and any other in its trailers. */
  function noteStatus({ "grpc-status": status, "grpc-message": message }: IncomingHttpHeaders): void {
    if (status === undefined) return;
    outcome = status === "0" ? undefined : new Error(percentDecode(String(message ?? `gRPC status ${status}`)));
  }

  stream.on("response", noteStatus).on("trailers", noteStatus);
  stream.on("data", (data: Buffer) => {
    try {
      for (const body of split(data)) if (!ended) on.message(method.responseDeserialize(body));
    } catch (error) {
      end(new MalformedFrame(messageOf(error)));
    }
  });
  // Wait a turn, so that pending data is read first. The network error is ignored: it adds only varying wording.
  for (const event of ["end", "error", "close"]) stream.on(event, () => setImmediate(() => end(outcome)));

  const write = (bytes: Uint8Array) => new Promise((written) => stream.write(bytes, written));

  /**
   * Sends a request whose bytes are `start` and then `rest`. Resolves once it is written, or has failed. Until then,
   * `rest` must not change, and no other request may be sent.
   */
  async function sendEncoded(start: Uint8Array, rest: Uint8Array = new Uint8Array()): Promise<void> {
    stream.cork();
    stream.write(headerFor(FRAMING, { length: start.length + rest.length }));
    let written = write(start);
    if (rest.length > 0) written = write(rest.subarray(0, WRITE_BYTES));
    stream.uncork();
    await written;
    for (let from = WRITE_BYTES; from < rest.length; from += WRITE_BYTES)
      await write(rest.subarray(from, from + WRITE_BYTES));
  }

  return {
    send: async (request: Request) => sendEncoded(method.requestSerialize(request)),
    sendEncoded,
    finish: () => stream.end(),
  };
}
