/** For a page that the brain itself serves. The browser sends the sign-in's cookie. */
import type { Outgoing, Transport } from "./client.ts";
import { unreachable } from "./refusal.ts";

export function browserTransport(url: string): Transport {
  return {
    url,

    async send({ method, path, headers, body, keepalive, silenceMs, signal }: Outgoing) {
      // Browsers don't say why a request failed, so any failed request may have arrived.
      const fail = (error: unknown) => Promise.reject(signal?.aborted ? signal.reason : unreachable(url, error, true));
      // fetch has no idle timeout, so the limit applies to the whole request.
      const limits = [signal, silenceMs > 0 ? AbortSignal.timeout(silenceMs) : undefined].filter((one) => !!one);
      const init = {
        method,
        headers,
        body,
        keepalive,
        signal: limits.length > 1 ? AbortSignal.any(limits) : limits[0],
      };
      const response = await fetch(url + path, init).catch(fail);
      // Safari can't iterate over a stream.
      async function* read(): AsyncGenerator<Uint8Array> {
        const reader = response.body?.getReader();
        for (;;) {
          const chunk = await reader?.read().catch(fail);
          if (!chunk || chunk.done) return;
          yield chunk.value;
        }
      }
      return { status: response.status, header: (name) => response.headers.get(name) ?? undefined, body: read() };
    },

    listen: (path, onText, stop) =>
      new Promise((resolve, reject) => {
        const socket = new WebSocket(url.replace(/^http/, "ws") + path);
        socket.onmessage = ({ data }) => onText(data);
        socket.onclose = () => reject(unreachable(url, "the connection closed"));
        stop.addEventListener("abort", () => {
          socket.close();
          resolve();
        });
      }),
  };
}
