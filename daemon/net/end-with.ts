import type { Duplex } from "node:stream";

/**
 * Destroys the stream when `signal` aborts. Its users still get its errors. The empty handler only keeps an error from
 * crashing the process while the stream passes from one user to the next.
 */
export function endWith<Stream extends Duplex>(signal: AbortSignal, stream: Stream): Stream {
  // Deferred, because Node crashes if a TLS connection's socket is destroyed in the turn that its handshake ends.
  const end = () => setImmediate(() => stream.destroy());
  stream.on("error", () => {}).once("close", () => signal.removeEventListener("abort", end));
  if (signal.aborted) end();
  else signal.addEventListener("abort", end);
  return stream;
}
