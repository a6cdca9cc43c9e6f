/** One HTTP request of a job's, sent on to its host and answered. */
import { Agent, type ClientRequest, type IncomingMessage, type ServerResponse, request as send } from "node:http";
import type { Duplex } from "node:stream";
import { endWith } from "../net/end-with.ts";
import { defaultPort, formatTarget, type Origin } from "../net/target.ts";
import { Scrubber } from "../secrets/scrubber.ts";
import { escapedSpellings } from "../secrets/spellings.ts";
import type { AdmittedJob, Route } from "./admitted-job.ts";
import { swapPlaceholders } from "./credentials.ts";
import { type Dialer, inTime } from "./dialer.ts";
import { endToEnd, type Header, listIn, MAX_HEADER_BYTES, without } from "./headers.ts";
import type { Lease } from "./leases.ts";
import { Refusal } from "./refusal.ts";
import { DECODERS, relayScrubbed, relayUntouched } from "./response.ts";
import { parseAbsoluteUrl, parseTarget, sameTarget } from "./target.ts";

/**
 * Headers that are never sent to a secret's host. Each could get a secret past the scrubber, in pieces or in another
 * encoding, or send it on to another host.
 */
const KEPT_FROM_A_SECRETS_HOST =
  "range if-range request-range accept-charset accept-encoding forwarded x-forwarded-host x-forwarded-server x-host".split(
    " ",
  );

/** A job's CONNECT to a secret's host, whose requests the proxy reads. */
export interface Tunnel {
  origin: Origin;
  /** Keeps a connection to the host for as long as the tunnel lasts. */
  pool?: Agent;
}

interface Exchange {
  job: AdmittedJob;
  dialer: Dialer;
  request: IncomingMessage;
  response: ServerResponse;
  tunnel?: Tunnel;
}

/** Never rejects. A failure is sent to the job as the response. */
export async function exchange(parts: Exchange): Promise<void> {
  const { job, request, response, tunnel } = parts;
  const { socket } = request;
  let origin: Origin | undefined;
  let lease: Lease | undefined;
  const abandon = () => lease?.end();
  const hangUp = () => socket.destroy();
  // Listen on the socket, because a response that is queued behind another on its connection gets no event of its own.
  socket.on("close", abandon);
  try {
    lease = job.leases.take();
    lease.signal.addEventListener("abort", hangUp);
    const destination = destinationOf(request, tunnel);
    origin = destination.origin;
    await forward(parts, origin, destination.path, lease);
  } catch (error) {
    if (response.headersSent || socket.destroyed) hangUp();
    else job.refusalFor(error, origin).answer(response);
  } finally {
    socket.off("close", abandon);
    lease?.signal.removeEventListener("abort", hangUp);
    lease?.end();
    request.unpipe().resume();
  }
}

/** An agent whose connections come from `open`. */
export function poolOf(open: () => Promise<Duplex>): Agent {
  return Object.assign(new Agent({ keepAlive: true, maxFreeSockets: 1 }), {
    createConnection(_options: unknown, opened: (error: unknown, socket?: Duplex) => void) {
      open().then((socket) => opened(null, socket), opened);
    },
  });
}

/**
 * The Host header must name the host that was allowed, because a server that fronts many sites routes by that header.
 */
function destinationOf({ url = "", headers }: IncomingMessage, tunnel: Tunnel | undefined) {
  const destination = parseAbsoluteUrl(url) ?? (tunnel && url.startsWith("/") ? { ...tunnel, path: url } : undefined);
  if (!destination) throw new Refusal(400, "takes CONNECT, or a request for a whole http:// URL.");
  const origin = tunnel?.origin ?? destination.origin;
  const named = headers.host === undefined ? origin : parseTarget(headers.host, origin.port);
  if (!sameTarget(destination.origin, origin) || !sameTarget(named, origin)) {
    throw new Refusal(421, `refused a request to ${formatTarget(origin)} that names another host.`);
  }
  return { origin, path: destination.path };
}

async function forward(parts: Exchange, origin: Origin, path: string, lease: Lease): Promise<void> {
  const { job, request, response } = parts;
  if (listIn(request.headers.upgrade).includes("websocket")) {
    throw new Refusal(
      501,
      "carries a WebSocket only through CONNECT, and not to the host of one of the job's secrets.",
    );
  }
  const route = await job.route(origin, lease);
  const headers = without(endToEnd(request), ["host", "expect", "content-length"]);
  const secrets = job.secretsFor(origin);
  if (secrets.length === 0) {
    return relayUntouched(await ask(parts, { origin, path, headers, route }, lease.signal), response);
  }

  const swap = swapPlaceholders(without(headers, KEPT_FROM_A_SECRETS_HOST), secrets);
  job.authorise(swap.used, origin, { method: request.method ?? "", path, headers: request.headers }, lease);
  const encodings = listIn(request.headers["accept-encoding"]).filter((name) => DECODERS.has(name));
  swap.headers.push(["Accept-Encoding", encodings.join(", ") || "identity"]);
  const answer = await ask(parts, { origin, path, headers: swap.headers, route }, lease.signal);
  return relayScrubbed(answer, response, new Scrubber([...job.spellings, ...swap.pairs.flatMap(escapedSpellings)]));
}

interface Outgoing {
  origin: Origin;
  path: string;
  headers: Header[];
  route: Route;
}

async function ask(
  { dialer, request, tunnel }: Exchange,
  outgoing: Outgoing,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  const { origin, path } = outgoing;
  const host = formatTarget(origin, defaultPort(origin.tls));
  const { "content-length": length, "transfer-encoding": chunked } = request.headers;
  const framing: Header[] = chunked ? [["Transfer-Encoding", "chunked"]] : length ? [["Content-Length", length]] : [];
  const headers: Header[] = [["Host", host], ...outgoing.headers, ...framing];
  const options = { method: request.method, path, headers: headers.flat(), maxHeaderSize: MAX_HEADER_BYTES, signal };

  // Only requests with no body share a connection. A host that misreads a body could store the next request, with its
  // secret, as more of that body.
  if (tunnel?.pool && !chunked && !Number(length)) {
    for (;;) {
      const asking = send({ ...options, agent: tunnel.pool }).end();
      try {
        return await answerTo(asking);
      } catch (error) {
        // The host may have closed the pooled connection just as it was reused.
        if (!asking.reusedSocket || signal.aborted || !["GET", "HEAD"].includes(asking.method)) throw error;
      }
    }
  }
  const { socket, proxy } = await inTime(origin, connectFor(dialer, outgoing, signal));
  const viaProxy = proxy && {
    path: `http://${host}${path}`,
    headers: [...headers, ...Object.entries(proxy.headers)].flat(),
  };
  return answerTo(request.pipe(send({ ...options, ...viaProxy, createConnection: () => socket })));
}

async function connectFor(
  dialer: Dialer,
  { origin, route }: Outgoing,
  signal: AbortSignal,
): ReturnType<Dialer["firstHop"]> {
  if ("standing" in route && !origin.tls) return dialer.firstHop(origin, route.standing, "http", signal);
  const socket =
    "inScope" in route ? endWith(signal, route.inScope) : await dialer.open(origin, route.standing, signal);
  return { socket: origin.tls ? await dialer.secure(socket, origin, signal) : socket };
}

function answerTo(asking: ClientRequest): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    asking.on("response", resolve).on("error", reject);
    asking.on("close", () => reject(new Error("it gave no ordinary response")));
  });
}
