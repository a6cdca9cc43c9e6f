import { Problem } from "../../common/problem.ts";
import { TUNNEL_PATH } from "../../common/tunnel.ts";
import { defaultPort, type Origin } from "../net/target.ts";

const HOST_AND_PORT = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i;

/** One address of a brain: its gRPC port, or its HTTP port with the URL of the WebSocket tunnel. */
export interface Address extends Origin {
  tunnel?: string;
}

export function parseAddress(address: string): Address {
  if (/^https?:\/\//i.test(address) && URL.canParse(address)) {
    const { protocol, hostname, port, origin, pathname } = new URL(address);
    const tls = protocol === "https:";
    const tunnel = `${origin.replace("http", "ws")}${pathname.replace(/\/+$/, "")}${TUNNEL_PATH}`;
    return { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port) || defaultPort(tls), tls, tunnel };
  }
  const [, ipv6, name, digits] = HOST_AND_PORT.exec(address) ?? [];
  const host = (ipv6 ?? name)?.toLowerCase();
  const port = Number(digits);
  if (host && port >= 1 && port <= 65535) return { host, port, tls: false };
  throw new Problem(
    `"${address}" is not a brain's address.`,
    "Give its gRPC port as HOST:PORT, or its HTTP port as a URL, such as https://brain.example.com.",
  );
}
