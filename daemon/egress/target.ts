import { isIPv6 } from "node:net";
import { Refusal } from "./refusal.ts";

/** Where a job wants to go. The host has one spelling: lower case, ASCII, no brackets and no final dot. */
export interface Target {
  host: string;
  port: number;
}

/** A target that is spoken to in HTTP. */
export interface Origin extends Target {
  tls: boolean;
}

const AUTHORITY = /^(\[[\da-f:.]{2,45}\]|[\w.-]{1,254})(?::(\d{1,5}))?$/i;
const ABSOLUTE_URL = /^http(s?):\/\/([^/?#]*)(.*)$/i;

export const defaultPort = (tls: boolean) => (tls ? 443 : 80);

/** Reads `HOST[:PORT]`. Odd spellings of an address, such as `0x7f.1`, become the address that they mean. */
export function parseTarget(authority: string, impliedPort?: number): Target {
  const [, name, digits] = AUTHORITY.exec(authority) ?? [];
  const port = Number(digits ?? impliedPort);
  const url = `http://${name}`;
  const host = name && URL.canParse(url) ? new URL(url).hostname.replace(/^\[|\]$|\.$/g, "") : "";
  if (host.split(".").includes("") || !(port >= 1 && port <= 65_535)) {
    throw new Refusal(400, "can't read the request's host and port.");
  }
  return { host, port };
}

/** The path is left exactly as it was written, so that the path that is checked is the one that is sent. */
export function parseAbsoluteUrl(url: string): { origin: Origin; path: string } | undefined {
  const [found, secure, authority = "", rest = ""] = ABSOLUTE_URL.exec(url) ?? [];
  if (!found) return undefined;
  const tls = Boolean(secure);
  return {
    origin: { ...parseTarget(authority, defaultPort(tls)), tls },
    path: rest.startsWith("/") ? rest : `/${rest}`,
  };
}

/** `HOST:PORT`, or the host alone if the port is the implied one. */
export function formatTarget({ host, port }: { host: string; port?: number }, impliedPort?: number): string {
  const name = isIPv6(host) ? `[${host}]` : host;
  return port === undefined || port === impliedPort ? name : `${name}:${port}`;
}

export const sameTarget = (a: Target, b: Target) => a.host === b.host && a.port === b.port;
