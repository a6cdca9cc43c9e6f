/** One connection to a brain, hop by hop: any proxy, any HTTPS and WebSocket, and then TLS with the brain itself. */
import { once } from "node:events";
import { connect, isIP } from "node:net";
import type { Duplex } from "node:stream";
import {
  type ConnectionOptions,
  connect as connectTls,
  createSecureContext,
  type SecureContext,
  type TLSSocket,
} from "node:tls";
import { BRAIN_SERVER_NAME } from "../../common/grpc.ts";
import { codeOf } from "../../common/problem.ts";
import { endWith } from "../net/end-with.ts";
import type { Origin } from "../net/target.ts";
import { formatTarget, type Target } from "../net/target.ts";
import { trustedCas } from "../net/trusted-cas.ts";
import { type Address, parseAddress } from "./address.ts";
import { explainFailure, HopFailure, isUntrusted } from "./hops.ts";

/** If a proxy takes longer than this to accept a connection, assume that the machine has left its network. */
const PROXY_TIMEOUT_MS = 3000;
const WRONG_IDENTITY =
  "its identity is wrong: the certificate isn't from the CA that this machine paired with. If the brain was set up afresh, pair again with `farhand-daemon pair INVITE --replace`";

interface DialOptions extends ConnectionOptions {
  /** Skips the check of the HTTPS certificate at the brain's URL. A proxy's certificate is always checked. */
  anyCertificate?: boolean | undefined;
}

/** Aborting `signal` closes the connection, even once it is open. TLS runs end to end, so no hop can read it. */
export async function dial(text: string, options: DialOptions, signal: AbortSignal): Promise<TLSSocket> {
  const { anyCertificate, ...identity } = options;
  const address = parseAddress(text);
  let socket = await reach(address, signal);
  if (address.tls) socket = await securePublicly(socket, address, signal, anyCertificate);
  if (address.tunnel) socket = await (await import("./tunnel.ts")).openTunnel(address.tunnel, socket, signal);
  try {
    return await secure({ ALPNProtocols: ["h2"], ...identity, socket, servername: BRAIN_SERVER_NAME }, signal);
  } catch (error) {
    throw isUntrusted(error) ? new HopFailure(WRONG_IDENTITY) : error;
  }
}

async function reach(address: Address, signal: AbortSignal): Promise<Duplex> {
  if (!Object.keys(process.env).some((name) => /^https?_proxy$/i.test(name))) return open(address, signal);
  const { askForTunnel, upstreamProxyFor } = await import("../../common/upstream-proxy.ts");
  const plainHttp = address.tunnel && !address.tls;
  const proxy =
    upstreamProxyFor(process.env, address, "https") ??
    (plainHttp ? upstreamProxyFor(process.env, address, "http") : undefined);
  if (!proxy) return open(address, signal);

  const failure = (error: unknown) => `the proxy at ${formatTarget(proxy)} failed: ${explainFailure(error)}`;
  let socket: Duplex;
  try {
    socket = await open(proxy, signal, PROXY_TIMEOUT_MS);
  } catch (error) {
    // Try without the proxy: a laptop keeps its office's settings at home. A proxy that answers is never bypassed.
    return open(address, signal).catch((direct) => {
      throw new HopFailure(`${failure(error)}; and without the proxy, ${explainFailure(direct)}`);
    });
  }
  try {
    if (proxy.tls) socket = await securePublicly(socket, proxy, signal);
    const status = await askForTunnel(proxy, socket, address, signal);
    if (status === 200) return socket;
    throw new Error(status === 407 ? "it wants a user and password in HTTPS_PROXY (407)" : `it answered ${status}`);
  } catch (error) {
    throw new HopFailure(failure(error));
  }
}

async function open({ host, port }: Target, signal: AbortSignal, timeout?: number): Promise<Duplex> {
  const socket = endWith(signal, connect({ host, port, timeout, noDelay: true }));
  socket.on("timeout", () => socket.destroy(new Error("there was no answer")));
  await once(socket, "connect", { signal });
  return socket.setTimeout(0);
}

let publicTrust: SecureContext | undefined;

async function securePublicly(
  socket: Duplex,
  { host }: Origin,
  signal: AbortSignal,
  anyCertificate = false,
): Promise<Duplex> {
  publicTrust ??= createSecureContext({ ca: trustedCas(process.env).all });
  try {
    return await secure(
      {
        socket,
        host,
        servername: isIP(host) ? undefined : host,
        secureContext: publicTrust,
        rejectUnauthorized: !anyCertificate,
      },
      signal,
    );
  } catch (error) {
    if (codeOf(error) === "ERR_TLS_CERT_ALTNAME_INVALID") {
      throw new HopFailure(
        `TLS finds that the certificate there isn't for ${host}. The brain's FARHAND_PUBLIC_URL must use a name that it is for`,
      );
    }
    if (!isUntrusted(error)) throw error;
    throw new HopFailure(
      `TLS doesn't trust the certificate of ${host} (${explainFailure(error).slice(0, 120)}). If it is from a company's CA, name that CA's file in NODE_EXTRA_CA_CERTS`,
    );
  }
}

async function secure(options: ConnectionOptions, signal: AbortSignal): Promise<TLSSocket> {
  // Set explicitly, so that NODE_TLS_REJECT_UNAUTHORIZED can't turn it off.
  const socket = endWith(signal, connectTls({ rejectUnauthorized: true, ...options }));
  await once(socket, "secureConnect", { signal });
  return socket;
}
