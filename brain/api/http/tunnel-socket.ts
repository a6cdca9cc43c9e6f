import type { Duplex } from "node:stream";
import { createWebSocketStream, WebSocketServer } from "ws";
import { TUNNEL_OPTIONS } from "../../../common/tunnel.ts";
import type { SocketRoute } from "./upgrades.ts";

/**
 * Needs no token. The tunnel exposes only what the gRPC port offers anyone, and daemons authenticate by TLS inside it.
 */
export function tunnelSocket(acceptLink: (connection: Duplex) => void): SocketRoute {
  return {
    sockets: new WebSocketServer({ ...TUNNEL_OPTIONS, noServer: true, clientTracking: false }),
    admit: async () => (client) => {
      const connection = createWebSocketStream(client);
      // Errors can be ignored: the link inside the tunnel notices the close that follows.
      connection.on("error", () => {});
      // A WebSocket has no half-closed state.
      client.on("close", () => connection.destroy());
      acceptLink(connection);
    },
  };
}
