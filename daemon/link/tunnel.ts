import { once } from "node:events";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { createWebSocketStream, WebSocket } from "ws";
import { TUNNEL_OPTIONS, TUNNEL_PATH } from "../../common/tunnel.ts";
import { endWith } from "../net/end-with.ts";

/** Turns a connection to the brain's HTTP port into a stream of bytes to its gRPC server. */
export async function openTunnel(url: string, socket: Duplex, signal: AbortSignal): Promise<Duplex> {
  const tunnel = new WebSocket(url, { ...TUNNEL_OPTIONS, createConnection: () => socket as Socket });
  const stream = endWith(signal, createWebSocketStream(tunnel));
  tunnel.on("unexpected-response", (_, { statusCode = 0 }) => {
    const cause =
      statusCode >= 502
        ? "the brain is down, or the reverse proxy can't reach it"
        : `a reverse proxy must pass on WebSocket upgrades for ${TUNNEL_PATH}`;
    tunnel.emit("error", new Error(`it answered ${statusCode} instead of opening a WebSocket: ${cause}`));
  });
  await once(tunnel, "open", { signal });
  return stream;
}
