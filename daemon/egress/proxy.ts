/**
 * The proxy's server. It identifies the job behind each request, and decides whether to tunnel or intercept its
 * traffic.
 */
import { once } from "node:events";
import { createServer, type IncomingMessage, type RequestListener, type Server } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { type SecureContext, TLSSocket } from "node:tls";
import { codeOf } from "../../common/problem.ts";
import { endWith } from "../net/end-with.ts";
import type { Target } from "../net/target.ts";
import type { AdmittedJob, Route } from "./admitted-job.ts";
import { type Dialer, inTime } from "./dialer.ts";
import { exchange, poolOf, type Tunnel } from "./exchange.ts";
import { MAX_HEADER_BYTES } from "./headers.ts";
import { type Lease, MAX_LEASES_OF_A_JOB } from "./leases.ts";
import { Refusal } from "./refusal.ts";
import type { Standing } from "./standing.ts";
import { parseTarget } from "./target.ts";

const MAX_CONNECTIONS = 2048;
const HEADERS_TIMEOUT_MS = 30_000;
/** Between requests on one connection. */
const KEEP_ALIVE_MS = 60_000;
/**
 * How long a connection may carry no bytes. It is long, because a database session or an event stream may rightly be
 * silent.
 */
const IDLE_TIMEOUT_MS = 60 * 60_000;
const TLS_HANDSHAKE = 0x16;
const DISTRUST = /ALERT_(BAD_CERTIFICATE|UNKNOWN_CA|CERTIFICATE_UNKNOWN)/;
const ESTABLISHED = "HTTP/1.1 200 Connection established\r\n\r\n";

export interface ProxyParts {
  /** The job that made the request. Undefined if the request needs a running job's password and lacks one. */
  jobFor(request: IncomingMessage): AdmittedJob | undefined;
  identityFor(host: string): Promise<SecureContext>;
  dialer: Dialer;
}

const stranger = () =>
  new Refusal(407, "serves running jobs only. Use the whole URL in HTTPS_PROXY, with its password.");

const distrustOf = ({ host }: Target) =>
  `A program refused the certificate with which Farhand's proxy stands in for ${host} to add the job's secret. It ignores ` +
  "SSL_CERT_FILE, as Go before 1.27 does on macOS and Windows. Use a newer build or curl, or run it without the secret. " +
  "The machine's owner can also give jobs the value itself, with `farhand-daemon secret set NAME --exposed`.";

export function createProxy(parts: ProxyParts): Server {
  const server = httpServer((request, response) => {
    const job = parts.jobFor(request);
    if (job) void exchange({ job, dialer: parts.dialer, request, response });
    else stranger().answer(response);
  });
  server.maxConnections = MAX_CONNECTIONS;
  return server.on("connect", (request: IncomingMessage, client: Socket, head: Buffer) => {
    // A job that hangs up is not an error. The close event ends the lease.
    client.on("error", () => {});
    if (head.length > 0) client.unshift(head);
    const job = parts.jobFor(request);
    if (job) void connect(parts, job, request.url ?? "", client);
    else stranger().answerRaw(client);
  });
}

function httpServer(onRequest: RequestListener): Server {
  // An upload may take any time while its bytes keep coming.
  const limits = { headersTimeout: HEADERS_TIMEOUT_MS, keepAliveTimeout: KEEP_ALIVE_MS, requestTimeout: 0 };
  return createServer({ ...limits, maxHeaderSize: MAX_HEADER_BYTES }, onRequest)
    .setTimeout(IDLE_TIMEOUT_MS)
    .on("connection", (socket) => socket.setMaxListeners(MAX_LEASES_OF_A_JOB * 2));
}

async function connect(parts: ProxyParts, job: AdmittedJob, authority: string, client: Socket): Promise<void> {
  let target: Target | undefined;
  try {
    const lease = job.leases.take();
    const { signal, end } = lease;
    signal.addEventListener("abort", () => client.destroy());
    client.once("close", end).setTimeout(IDLE_TIMEOUT_MS, end);
    target = parseTarget(authority);
    const route = await job.route(target, lease);
    if ("standing" in route && job.secretsFor(target).length > 0) {
      return await intercept(parts, job, { target, standing: route.standing, client, signal });
    }
    const host = await follow(parts.dialer, route, target, signal);
    client.off("close", end).write(ESTABLISHED);
    await splice(client, host);
    end();
  } catch (error) {
    if (!client.destroyed) job.refusalFor(error, target).answerRaw(client);
  }
}

/** Connects a client of a relayed port to the target. This isn't HTTP, so a refusal just closes the connection. */
export async function relay(dialer: Dialer, job: AdmittedJob, target: Target, client: Socket): Promise<void> {
  let lease: Lease | undefined;
  try {
    lease = job.leases.take();
    endWith(lease.signal, client).setTimeout(IDLE_TIMEOUT_MS, lease.end);
    await splice(client, await follow(dialer, await job.route(target, lease), target, lease.signal));
  } catch (error) {
    if (!client.destroyed) job.refusalFor(error, target);
  } finally {
    lease?.end();
    client.destroy();
  }
}

async function follow(dialer: Dialer, route: Route, target: Target, signal: AbortSignal): Promise<Duplex> {
  if ("inScope" in route) return endWith(signal, route.inScope);
  return inTime(target, dialer.open(target, route.standing, signal));
}

/** Each direction may end before the other. An error in either ends both. */
async function splice(client: Duplex, host: Duplex): Promise<void> {
  await Promise.all([pipeline(client, host), pipeline(host, client)]).catch(() => {});
}

interface Interception {
  target: Target;
  standing: Standing;
  client: Socket;
  signal: AbortSignal;
}

/** Answers in place of the host, so that secrets can be added to the tunnel's requests. */
async function intercept(
  parts: ProxyParts,
  job: AdmittedJob,
  { target, standing, client, signal }: Interception,
): Promise<void> {
  const { dialer } = parts;
  const secureContext = await parts.identityFor(target.host);
  client.write(ESTABLISHED);
  // Node enforces `headersTimeout` only on a server that listens, so this needs its own timer.
  const silence = setTimeout(() => client.destroy(), HEADERS_TIMEOUT_MS).unref();
  client.once("close", () => clearTimeout(silence));
  await once(client, "readable", { signal });
  const first: Buffer | null = client.read();
  if (!first) return void client.destroy();
  client.unshift(first);

  // Some clients tunnel plain HTTP too.
  const tls = first[0] === TLS_HANDSHAKE;
  const dial = async () => dialer.secure(await dialer.open(target, standing, signal), target, signal);
  const tunnel: Tunnel = { origin: { ...target, tls }, pool: tls ? poolOf(() => inTime(target, dial())) : undefined };
  // From here on the HTTP server sees the bytes, and its timeouts apply.
  client.setTimeout(0);
  const stream = tls ? new TLSSocket(client, { isServer: true, secureContext, ALPNProtocols: ["http/1.1"] }) : client;
  stream.on("error", (error) => {
    if (DISTRUST.test(codeOf(error) ?? "")) job.report(distrustOf(target));
  });
  const server = httpServer((request, response) => {
    clearTimeout(silence);
    void exchange({ job, dialer, request, response, tunnel });
  });
  server.emit("connection", endWith(signal, stream));
}
