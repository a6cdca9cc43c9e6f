import type { Target } from "../net/target.ts";
import { defaultPort, type Origin } from "../net/target.ts";
import { Refusal } from "./refusal.ts";

const AUTHORITY = /^(\[[\da-f:.]{2,45}\]|[\w.-]{1,254})(?::(\d{1,5}))?$/i;
const ABSOLUTE_URL = /^http(s?):\/\/([^/?#]*)(.*)$/i;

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

export const sameTarget = (a: Target, b: Target) => a.host === b.host && a.port === b.port;
