import { once } from "node:events";
import { WebSocketServer } from "ws";
import { z } from "zod";
import { bytesOf, FORWARD_OPTIONS, joinStreams } from "../../../common/forward.ts";
import { Rejection } from "../../store/rejection.ts";
import { isSignIn } from "../auth/browsers.ts";
import { authenticate, onRevoked } from "../auth/tokens.ts";
import { blankingCookies } from "../previews/blank-cookies.ts";
import { connectToPort } from "../previews/task-ports.ts";
import type { ApiContext } from "./route.ts";
import type { SocketRoute } from "./upgrades.ts";

export const ForwardQuery = z.object({
  task: z.string().regex(/^[\w-]{1,64}$/),
  port: z.coerce.number().int().min(1).max(65535),
});

const MAX_CLIENTS = 1000;
/** Keeps a proxy from closing a quiet connection. */
const PING_MS = 20_000;

/** Connects to the task's port before accepting the WebSocket, so that a failure is an HTTP error with a message. */
export function forwardSocket(context: ApiContext): SocketRoute {
  const { store, access } = context;
  const sockets = new WebSocketServer({ ...FORWARD_OPTIONS, noServer: true });
  return {
    sockets,
    async admit(request, search) {
      const caller = await authenticate(store, access, request);
      const query = ForwardQuery.safeParse(Object.fromEntries(search));
      if (!query.success) throw new Rejection("invalid", "task must be a task's id, and port from 1 to 65535.");
      if (sockets.clients.size >= MAX_CLIENTS)
        throw new Rejection("too_many", `${MAX_CLIENTS} connections are being forwarded.`);
      const port = connectToPort(context, query.data.task, query.data.port);
      await once(port, "connect");
      // The client may have gone by now, or its handshake may yet be refused.
      const abandon = () => port.destroy();
      port.on("error", () => {});
      if (request.socket.destroyed) abandon();
      request.socket.on("close", abandon);

      return (client) => {
        request.socket.off("close", abandon);
        const pinging = setInterval(() => client.ping(), PING_MS);
        const stopListening = onRevoked(store, caller, () => client.terminate());
        client.on("close", () => {
          clearInterval(pinging);
          stopListening();
        });
        const blanking = blankingCookies((secret) => isSignIn(store.db, access, secret));
        joinStreams(bytesOf(client), port, blanking);
      };
    },
  };
}
