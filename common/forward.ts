/**
 * One TCP connection inside one WebSocket. Binary messages carry its bytes. A WebSocket can't be half closed, so an empty
 * message says that its sender has finished.
 */
import { Socket } from "node:net";
import { Duplex, type Transform } from "node:stream";
import type { WebSocket } from "ws";

export const FORWARD_PATH = "/v1/forward";
export const FORWARD_OPTIONS = { maxPayload: 1024 * 1024, perMessageDeflate: false };
const NORMAL_CLOSE = 1000;

/** Takes an open WebSocket. The stream fails if that closes before the other side has finished. */
export function bytesOf(socket: WebSocket): Duplex {
  let hasEnded = false;
  const stream = new Duplex({
    read: () => socket.resume(),
    write: (data: Buffer, _encoding, done) => (data.length > 0 ? socket.send(data, done) : done()),
    final: (done) => socket.send(Buffer.alloc(0), done),
    destroy(error, done) {
      socket.resume();
      if (error) socket.terminate();
      else socket.close(NORMAL_CLOSE);
      done(error);
    },
  });
  socket.on("message", (data: Buffer) => {
    if (hasEnded || stream.destroyed) return;
    hasEnded = data.length === 0;
    if (hasEnded) stream.push(null);
    else if (!stream.push(data)) socket.pause();
  });
  socket.on("error", (error) => stream.destroy(error));
  socket.on("close", (code) => {
    if (!hasEnded || code !== NORMAL_CLOSE) stream.destroy(new Error("the connection was cut"));
  });
  return stream;
}

/**
 * Pipes two streams into each other, including half closes. Bytes from `near` pass through `filter`. If either stream
 * fails or closes early, both are cut.
 */
export function joinStreams(near: Duplex, far: Duplex, filter?: Transform): void {
  const streams = filter ? [near, far, filter] : [near, far];
  for (const stream of streams) {
    // A "close" event follows every error, and is handled below.
    stream.on("error", () => {});
    stream.on("close", () => (stream.readableEnded && stream.writableFinished) || streams.forEach(cut));
  }
  (filter ? near.pipe(filter) : near).pipe(far).pipe(near);
  if (streams.some(({ destroyed }) => destroyed)) streams.forEach(cut);
}

/**
 * Resets a connection, because a plain close would look to a TCP client like the end of the answer. TLS has no reset.
 */
export function cut(stream: Duplex): void {
  if (stream.destroyed) return;
  if (stream instanceof Socket && !("encrypted" in stream)) stream.resetAndDestroy();
  else stream.destroy(new Error("the connection was cut"));
}
