import type { Duplex } from "node:stream";
import { createWebSocketStream, WebSocketServer } from "ws";
import { TUNNEL_OPTIONS } from "../../../common/tunnel.ts";
import type { SocketRoute } from "./upgrades.ts";

/** Takes no token: it leads only to what the gRPC port offers anyone, and a daemon proves itself by TLS inside it. */
export function tunnelSocket(acceptLink: (connection: Duplex) => void): SocketRoute {
  return {
    sockets: new WebSocketServer({ ...TUNNEL_OPTIONS, noServer: true, clientTracking: false }),
    admit: async () => (client) => {
      const connection = createWebSocketStream(client);
      // The link that it carries learns of a failure from the close that follows.
      connection.on("error", () => {});
      // A WebSocket has no half-closed state.
      client.on("close", () => connection.destroy());
      acceptLink(connection);
    },
  };
}
