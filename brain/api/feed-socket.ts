import { type IncomingMessage, type Server, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { type WebSocket, WebSocketServer } from "ws";
import { z } from "zod";
import { startHeartbeat } from "../../common/heartbeat.ts";
import { type FeedEntry, feedCursor, readFeed } from "../store/feed.ts";
import { startPump } from "../store/pump.ts";
import type { Store } from "../store/store.ts";
import { tokenFault } from "./token.ts";

export const FEED_PATH = "/v1/feed";
export const FeedQuery = z.object({
  after: z.coerce.number().int().min(0).optional().describe("The last cursor seen. Default: now."),
});

const MAX_CLIENTS = 1000;
const PING_MS = 10_000;

/** Returns the function that drops every client. */
export function serveFeed(server: Server, store: Store, token: string): () => void {
  // Clients only listen, so anything but a control frame is too much.
  const sockets = new WebSocketServer({ noServer: true, maxPayload: 256 });

  server.on("upgrade", (request: IncomingMessage, socket: Duplex, head: Buffer) => {
    socket.on("error", () => socket.destroy());
    const [path, search] = (request.url ?? "").split("?");
    const query = FeedQuery.safeParse(Object.fromEntries(new URLSearchParams(search)));
    const fault = tokenFault(request.headers.authorization, token);
    if (fault) return refuse(socket, 401, "unauthorized", fault);
    if (path !== FEED_PATH) return refuse(socket, 404, "not_found", `The only WebSocket is ${FEED_PATH}.`);
    if (!query.success) return refuse(socket, 400, "invalid", "after must be a cursor.");
    if (sockets.clients.size >= MAX_CLIENTS)
      return refuse(socket, 429, "too_many", `The feed has ${MAX_CLIENTS} clients.`);
    sockets.handleUpgrade(request, socket, head, (client) => follow(store, client, query.data.after));
  });

  return () => {
    for (const client of sockets.clients) client.terminate();
  };
}

function refuse(socket: Duplex, status: number, code: string, message: string): void {
  const body = JSON.stringify({ error: { code, message } });
  const head = [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, "Content-Type: application/json", "Connection: close"];
  socket.end(`${head.join("\r\n")}\r\nContent-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`, () =>
    socket.destroy(),
  );
}

/** Each client reads the rows at its own pace, so a slow one holds up nobody and buffers one entry. */
function follow(store: Store, client: WebSocket, after: number | undefined): void {
  let cursor: number | undefined;
  async function send(entry: FeedEntry) {
    await new Promise((sent) => client.send(JSON.stringify(entry), sent));
    cursor = entry.cursor;
  }

  const pump = startPump(store, {
    name: "send the feed",
    hint: "feed",
    everyMs: PING_MS,
    async work() {
      if (cursor === undefined) {
        const newest = await feedCursor(store.db);
        const at = new Date(store.now()).toISOString();
        await send({ type: "start", cursor: Math.min(after ?? newest, newest), at });
        // A cursor from the future was given out before a restore.
        if (after !== undefined && after > newest) await send({ type: "gap", cursor: newest, at });
      }
      const entries = await readFeed(store.db, cursor ?? 0);
      for (const entry of entries) await send(entry);
      if (entries.length > 0) pump.run();
    },
  });
  const heartbeat = startHeartbeat(PING_MS, { beat: () => client.ping(), silent: () => client.terminate() });
  client.on("pong", heartbeat.heard).on("error", () => client.terminate());
  client.on("close", () => {
    heartbeat.stop();
    void pump.stop();
  });
}
