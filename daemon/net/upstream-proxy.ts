/** The proxy that this machine's own traffic must pass, as the daemon's environment names it. */

import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { BlockList, isIP } from "node:net";
import { unescape as percentDecode } from "node:querystring";
import type { Duplex } from "node:stream";
import { isLoopback } from "./address.ts";
import { defaultPort, formatTarget, type Origin, type Target } from "./target.ts";

export interface UpstreamProxy extends Origin {
  /** Its credential, if it needs one. */
  headers: Record<string, string>;
}

export function upstreamProxyFor(
  env: NodeJS.ProcessEnv,
  target: Target,
  scheme: "http" | "https",
): UpstreamProxy | undefined {
  const read = (name: string) => env[name] || env[name.toUpperCase()] || "";
  const setting = read(`${scheme}_proxy`).trim();
  const exceptions = read("no_proxy")
    .toLowerCase()
    .split(/[\s,]+/);
  if (!setting || isLoopback(target.host) || exceptions.some((entry) => excepts(entry, target))) return undefined;

  const text = setting.includes("://") ? setting : `http://${setting}`;
  if (!/^https?:/i.test(text) || !URL.canParse(text)) {
    // The setting isn't quoted, because it may hold a password.
    throw new Error(`the daemon's ${scheme.toUpperCase()}_PROXY must be an http:// or https:// URL`);
  }
  const { protocol, hostname, port, username, password } = new URL(text);
  const tls = protocol === "https:";
  const pair = Buffer.from(percentDecode(`${username}:${password}`)).toString("base64");
  return {
    host: hostname.replace(/^\[|\]$/g, ""),
    port: Number(port) || defaultPort(tls),
    tls,
    headers: username || password ? { "Proxy-Authorization": `Basic ${pair}` } : {},
  };
}

/** Sends CONNECT on a connection to the proxy, and gives its status. After a 200 the connection leads to the target. */
export async function askForTunnel(
  proxy: UpstreamProxy,
  socket: Duplex,
  target: Target,
  signal: AbortSignal,
): Promise<number | undefined> {
  const path = formatTarget(target);
  const headers = { Host: path, Connection: "keep-alive", ...proxy.headers };
  const asking = request({ method: "CONNECT", path, headers, createConnection: () => socket });
  asking.on("error", () => {}).end();
  const [{ statusCode }, , head] = (await once(asking, "connect", { signal })) as [IncomingMessage, Duplex, Buffer];
  if (head.length > 0) socket.unshift(head);
  return statusCode;
}

/** An entry of NO_PROXY: `*`, a domain with all beneath it, an address or a range, and perhaps a port. */
function excepts(entry: string, { host, port }: Target): boolean {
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
