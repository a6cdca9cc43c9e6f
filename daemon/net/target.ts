import { isIPv6 } from "node:net";

/** Where a connection goes. The host is normalised: lower case, ASCII, no brackets and no final dot. */
export interface Target {
  host: string;
  port: number;
}

/** `HOST:PORT`, or the host alone if the port is the implied one. */
export function formatTarget({ host, port }: { host: string; port?: number }, impliedPort?: number): string {
  const name = isIPv6(host) ? `[${host}]` : host;
  return port === undefined || port === impliedPort ? name : `${name}:${port}`;
}

/** An HTTP or HTTPS target. */
export interface Origin extends Target {
  tls: boolean;
}

export const defaultPort = (tls: boolean) => (tls ? 443 : 80);
