/** Serves every request whose Host is a preview's. Nothing of the dashboard or the API can be reached under such a name. */
import { type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { Rejection } from "../../store/rejection.ts";
import { onRevoked } from "../auth/tokens.ts";
import { isFromOwnPage } from "../previews/headers.ts";
import { type Preview, previewAt } from "../previews/hosts.ts";
import { ENTRY_PATH, redeemTicket, visitorOf } from "../previews/passes.ts";
import { PortAgent } from "../previews/port-agent.ts";
import { proxyRequest, proxyUpgrade } from "../previews/proxy.ts";
import { failureOf } from "./failure.ts";
import type { ApiContext } from "./route.ts";

const MAX_OPEN_REQUESTS = 2000;
const HOW_TO_ENTER = "Open it with the Preview button on the task's page in the dashboard.";
const OWN_ANSWER = {
  "cache-control": "no-store",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
};

export function previewSite(context: ApiContext) {
  const { store, access } = context;
  const agent = new PortAgent(context);
  const open = new Set<Duplex | ServerResponse>();

  function previewFor({ headers, socket }: IncomingMessage): Preview {
    const preview = previewAt(access, headers.host ?? "", "encrypted" in socket);
    if (!preview) throw new Rejection("not_found", `There is no preview under this name. ${HOW_TO_ENTER}`);
    return preview;
  }

  /** Throws unless the request is allowed. `reply` is destroyed if the browser is signed out while it is open. */
  async function admit(preview: Preview, request: IncomingMessage, reply: Duplex | ServerResponse): Promise<void> {
    const visitor = await visitorOf(store.db, store.now(), access, preview, request.headers.cookie);
    if (!visitor) throw new Rejection("unauthorized", `This browser isn't signed in to this preview. ${HOW_TO_ENTER}`);
    if (!isFromOwnPage(request, preview)) throw new Rejection("forbidden", "The request comes from another page.");
    // A service worker would outlive the task and the sign-in, and could read the next ticket.
    if (request.headers["service-worker"])
      throw new Rejection("forbidden", "A preview can't have a service worker. Use `farhand forward` for that.");
    if (!request.url?.startsWith("/")) throw new Rejection("invalid", "The request must name a path.");
    if (open.size >= MAX_OPEN_REQUESTS) throw new Rejection("too_many", "Too many requests to previews are open.");
    if (reply.destroyed) throw new Rejection("invalid", "The browser has gone.");
    const stopListening = onRevoked(store, visitor, () => reply.destroy());
    open.add(reply);
    reply.once("close", () => {
      stopListening();
      open.delete(reply);
    });
  }

  async function enter(preview: Preview, ticket: string, outgoing: ServerResponse): Promise<void> {
    const cookie = await store.transact((tx) => redeemTicket(tx, access, preview, ticket));
    if (!cookie) throw new Rejection("unauthorized", `That link has been used, or is too old. ${HOW_TO_ENTER}`);
    outgoing.writeHead(303, { ...OWN_ANSWER, location: "/", "set-cookie": cookie }).end();
  }

  return {
    async request(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
      let isAdmitted = false;
      try {
        const preview = previewFor(incoming);
        const [path, search] = (incoming.url ?? "").split("?");
        if (path === ENTRY_PATH) return await enter(preview, new URLSearchParams(search).get("ticket") ?? "", outgoing);
        await admit(preview, incoming, outgoing);
        isAdmitted = true;
        await proxyRequest(agent, preview, incoming, outgoing);
      } catch (error) {
        const { status } = failureOf(error, "a preview");
        const text = error instanceof Rejection ? error.message : "The brain can't serve this now. Try again.";
        const headers = { ...OWN_ANSWER, "content-type": "text/plain; charset=utf-8", connection: "close" };
        if (outgoing.headersSent) outgoing.destroy();
        else outgoing.writeHead(isAdmitted ? 502 : status, headers).end(`${text}\n`);
      }
    },

    async upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
      try {
        const preview = previewFor(request);
        await admit(preview, request, socket);
        await proxyUpgrade(agent, preview, request, socket, head);
      } catch (error) {
        const { status } = failureOf(error, "a preview's WebSocket");
        socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n\r\n`, () => socket.destroy());
      }
    },

    close(): void {
      for (const reply of open) reply.destroy();
      agent.destroy();
    },
  };
}
