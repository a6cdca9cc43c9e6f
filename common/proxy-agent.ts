/** Sends the requests and WebSockets of node:http through the proxy that the environment names. */
import { once } from "node:events";
import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import { connect, isIP } from "node:net";
import type { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import { messageOf } from "./problem.ts";
import { askForTunnel, authorityOf, type Peer, type UpstreamProxy, upstreamProxyFor } from "./upstream-proxy.ts";

const TUNNEL_TIMEOUT_MS = 20_000;

/** An agent for URLs with this one's scheme. It decides for each connection whether that host is behind the proxy. */
export function proxyAgentFor(url: string): HttpAgent {
  const scheme = /^(https|wss):/i.test(url) ? "https" : "http";
  const agent = scheme === "https" ? new HttpsAgent() : new HttpAgent();
  const open = agent.createConnection.bind(agent);
  agent.createConnection = (options, done) => {
    async function route() {
      const target = { host: options.host ?? "", port: Number(options.port) };
      const proxy = upstreamProxyFor(process.env, target, scheme);
      if (!proxy) return open(options);
      const tunnelled = { ...options, socket: await openTunnel(proxy, target) };
      return scheme === "https" ? open(tunnelled) : tunnelled.socket;
    }
    const finish = done as (error: unknown, socket?: Duplex | null) => void;
    route().then((socket) => finish(null, socket), finish);
    return undefined;
  };
  return agent;
}

async function openTunnel(proxy: UpstreamProxy, target: Peer): Promise<Duplex> {
  const { host, port } = proxy;
  const socket = proxy.tls
    ? connectTls({ host, port, servername: isIP(host) ? undefined : host })
    : connect(port, host);
  const signal = AbortSignal.timeout(TUNNEL_TIMEOUT_MS);
  try {
    await once(socket, proxy.tls ? "secureConnect" : "connect", { signal });
    const status = await askForTunnel(proxy, socket, target, signal);
    if (status === 200) return socket;
    throw new Error(status === 407 ? "it wants a user and password (407)" : `it answered ${status}`);
  } catch (error) {
    socket.destroy();
    const cause = signal.aborted ? "it doesn't answer" : messageOf(error);
    throw new Error(`the proxy at ${authorityOf(proxy)} failed: ${cause}`);
  }
}
