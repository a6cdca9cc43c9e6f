import type { Duplex } from "node:stream";

/** Whoever uses the stream hears of its errors. This only keeps one between two users from ending the process. */
export function endWith<Stream extends Duplex>(signal: AbortSignal, stream: Stream): Stream {
  // Node crashes if the socket under a TLS connection is destroyed in the turn in which that finished its handshake.
  const end = () => setImmediate(() => stream.destroy());
  stream.on("error", () => {}).once("close", () => signal.removeEventListener("abort", end));
  if (signal.aborted) end();
  else signal.addEventListener("abort", end);
  return stream;
}
