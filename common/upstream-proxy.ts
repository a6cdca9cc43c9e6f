/** The proxy that a program's own traffic must pass, as its environment names it. */

import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { BlockList, isIP } from "node:net";
import { unescape as percentDecode } from "node:querystring";
import type { Duplex } from "node:stream";

/** These addresses never go through a proxy, because there they would mean the proxy's own computer. */
const THIS_COMPUTER = "localhost 127.0.0.0/8 0.0.0.0 ::1 :: ::ffff:127.0.0.0/104 ::ffff:0.0.0.0";
const USUAL_PORTS: Record<string, number> = { "http:": 80, "https:": 443 };

/** The host is in lower case and has no brackets. */
export interface Peer {
  host: string;
  port: number;
}

export interface UpstreamProxy extends Peer {
  tls: boolean;
  /** The proxy's credential, if it needs one. */
  headers: Record<string, string>;
}

type Scheme = "http" | "https";

export const hasProxy = (env: NodeJS.ProcessEnv) => Boolean(read(env, "https_proxy") || read(env, "http_proxy"));

export const authorityOf = ({ host, port }: Peer) => `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;

const read = (env: NodeJS.ProcessEnv, name: string) => (env[name] || env[name.toUpperCase()] || "").trim();

const peerOf = ({ protocol, hostname, port }: URL): Peer => ({
  host: hostname.replace(/^\[|\]$|\.$/g, "").toLowerCase(),
  port: Number(port) || USUAL_PORTS[protocol] || 0,
});

function settingFor(env: NodeJS.ProcessEnv, target: Peer, scheme: Scheme): URL | undefined {
  const setting = read(env, `${scheme}_proxy`);
  const exceptions = `${THIS_COMPUTER} ${read(env, "no_proxy")}`.toLowerCase().match(/[^\s,]+/g) ?? [];
  if (!setting || exceptions.some((entry) => excepts(entry, target))) return undefined;
  const text = setting.includes("://") ? setting : `http://${setting}`;
  if (/^https?:/i.test(text) && URL.canParse(text)) return new URL(text);
  // The setting isn't quoted, because it may hold a password.
  throw new Error(`${scheme.toUpperCase()}_PROXY must be an http:// or https:// URL`);
}

export function upstreamProxyFor(env: NodeJS.ProcessEnv, target: Peer, scheme: Scheme): UpstreamProxy | undefined {
  const url = settingFor(env, target, scheme);
  if (!url) return undefined;
  const { protocol, username, password } = url;
  const pair = Buffer.from(percentDecode(`${username}:${password}`)).toString("base64");
  return {
    ...peerOf(url),
    tls: protocol === "https:",
    headers: username || password ? { "Proxy-Authorization": `Basic ${pair}` } : {},
  };
}

/**
 * The proxy's URL with its password, for a library that connects by itself. Every scheme but http: uses HTTPS_PROXY.
 */
export function proxyUrlFor(address: string | URL): string | undefined {
  const target = new URL(address);
  const url = settingFor(process.env, peerOf(target), target.protocol === "http:" ? "http" : "https");
  // Libraries decode these strictly, and a password may have a bare % in it.
  if (url)
    for (const part of ["username", "password"] as const) url[part] = encodeURIComponent(percentDecode(url[part]));
  return url?.href;
}

/** For an error's text: names the proxy on the way to this address, without its password. Empty if there is none. */
export function proxyNote(address: string | URL): string {
  try {
    const url = proxyUrlFor(address);
    return url ? ` through the proxy at ${new URL(url).host}` : "";
  } catch {
    // The setting is unusable, which is the error that is being reported.
    return "";
  }
}

/** Sends CONNECT on a connection to the proxy, and gives its status. After a 200 the connection leads to the target. */
export async function askForTunnel(
  proxy: UpstreamProxy,
  socket: Duplex,
  target: Peer,
  signal: AbortSignal,
): Promise<number | undefined> {
  const path = authorityOf(target);
  const headers = { Host: path, Connection: "keep-alive", ...proxy.headers };
  const asking = request({ method: "CONNECT", path, headers, createConnection: () => socket });
  asking.on("error", () => {}).end();
  const [{ statusCode }, , head] = (await once(asking, "connect", { signal })) as [IncomingMessage, Duplex, Buffer];
  if (head.length > 0) socket.unshift(head);
  return statusCode;
}

/**
 * Whether a NO_PROXY entry covers the peer. An entry is `*`, a domain with its subdomains, an address or a range, and
 * may have a port.
 */
function excepts(entry: string, { host, port }: Peer): boolean {
  if (entry === "*") return true;
  const [, name = entry, onlyPort] = /^\[(.*)\](?::(\d+))?$/.exec(entry) ?? /^([^:]*):(\d+)$/.exec(entry) ?? [];
  if (onlyPort && Number(onlyPort) !== port) return false;
  if (isIP(host)) return holdsAddress(name, host);
  const domain = name.replace(/^\*?\.|\.$/g, "");
  return host === domain || host.endsWith(`.${domain}`);
}

function holdsAddress(range: string, address: string): boolean {
  const [family, bits] = isIP(address) === 6 ? (["ipv6", 128] as const) : (["ipv4", 32] as const);
  const [, network = "", prefix = bits] = /^([^/]*)(?:\/(\d+))?$/.exec(range) ?? [];
  if (isIP(network) !== isIP(address) || Number(prefix) > bits) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(prefix), family);
  return list.check(address, family);
}
