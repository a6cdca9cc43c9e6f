import { Problem } from "../../common/problem.ts";

/** A host that jobs may reach. With no port it covers every port. */
export interface HostRule {
  /** In lower case and punycode, an IPv6 address without brackets, or "*." and a domain for every name below it. */
  host: string;
  port?: number;
}

const MAX_NAME_LENGTH = 253;
const HIGHEST_PORT = 65535;
const RULE = /^(\*\.)?(\[[\da-f:.]+\]|[^\s:/\\@?#%*[\]]+)(?::(\d{1,5}))?$/i;
const BARE_IPV6 = /^[\da-f.]*:[\da-f.]*:[\da-f:.]*$/i;
const NAME = /^[\w-]{1,63}(\.[\w-]{1,63})*$/;

export function parseHostRule(text: string): HostRule {
  const rule = readHostRule(text);
  if (rule) return rule;
  throw new Problem(
    `"${text}" is not a host.`,
    "Give HOST or HOST:PORT with no scheme or path, such as github.com, *.example.com, localhost:5432 or [::1]:8080.",
  );
}

/** Undefined if the text is not a valid rule. */
export function readHostRule(text: string): HostRule | undefined {
  const [, wildcard = "", written, digits] = RULE.exec(BARE_IPV6.test(text) ? `[${text}]` : text) ?? [];
  const host = written && canonicalHost(written);
  if (!host) return undefined;
  // A wildcard over a top-level domain, or over part of an address, is never what was meant.
  if (wildcard && !/\.[a-z][\w-]*$/.test(host)) return undefined;
  if (digits === undefined) return { host: wildcard + host };
  const port = Number(digits);
  return port >= 1 && port <= HIGHEST_PORT ? { host: wildcard + host, port } : undefined;
}

export function formatHostRule({ host, port }: HostRule): string {
  return (host.includes(":") ? `[${host}]` : host) + (port === undefined ? "" : `:${port}`);
}

export function matchesHost(rule: HostRule, host: string, port: number): boolean {
  if (rule.port !== undefined && rule.port !== port) return false;
  const asked = readHostRule(host);
  if (!asked || asked.port !== undefined || asked.host.startsWith("*")) return false;
  return rule.host.startsWith("*.") ? asked.host.endsWith(rule.host.slice(1)) : asked.host === rule.host;
}

/** Normalises a host as a URL parser does. For example, "0x7f.1" becomes 127.0.0.1. */
function canonicalHost(written: string): string | undefined {
  if (!URL.canParse(`http://${written}`)) return undefined;
  const { hostname } = new URL(`http://${written}`);
  if (hostname.startsWith("[")) return hostname.slice(1, -1);
  const name = hostname.replace(/\.$/, "");
  return name.length <= MAX_NAME_LENGTH && NAME.test(name) ? name : undefined;
}
