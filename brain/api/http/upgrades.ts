import type { IncomingMessage, Server } from "node:http";
import type { Duplex } from "node:stream";
import type { WebSocket, WebSocketServer } from "ws";
import { Rejection } from "../../store/rejection.ts";
import { isPreviewHost } from "../previews/hosts.ts";
import { failureOf } from "./failure.ts";
import { closeWith } from "./unreadable.ts";

export interface SocketRoute {
  sockets: WebSocketServer;
  /** Throws a Rejection, or returns the function that serves the client. */
  admit(request: IncomingMessage, search: URLSearchParams): Promise<(client: WebSocket) => void>;
}

/** Hands each request for a WebSocket to the route at its path, unless it is for a preview's host. */
export function serveUpgrades(
  server: Server,
  routes: Record<string, SocketRoute>,
  toPreview: (request: IncomingMessage, socket: Duplex, head: Buffer) => unknown,
): void {
  server.on("upgrade", async (request: IncomingMessage, socket: Duplex, head: Buffer) => {
    socket.on("error", () => socket.destroy());
    if (isPreviewHost(request.headers.host)) return void toPreview(request, socket, head);
    const [path = "", search] = (request.url ?? "").split("?");
    try {
      const route = Object.hasOwn(routes, path) ? routes[path] : undefined;
      if (!route) throw new Rejection("not_found", `The WebSockets are ${Object.keys(routes).join(", ")}.`);
      route.sockets.handleUpgrade(request, socket, head, await route.admit(request, new URLSearchParams(search)));
    } catch (error) {
      closeWith(socket, failureOf(error, `GET ${path}`));
    }
  });
}
