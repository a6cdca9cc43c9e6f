/** Reads a database's URL as libpq would, since that is what hosts write their URLs for. */
import { unescape as percentDecode } from "node:querystring";
import type pg from "pg";

/** The password may hold any character unescaped. The lookahead keeps an @ in the query from passing for its end. */
const CREDENTIALS =
  /^(\w+:\/\/)(?![^:@/?]*(?::\d+)?(?:\/[^@?]*)?\?\w+=)([^:/?]*)(?::(.*?))?@(?=[^@/?#]*(?:\/[^@?#]*)?(?:\?\w+=|\??$))/s;
const VARIABLES = { sslmode: "PGSSLMODE", sslrootcert: "PGSSLROOTCERT", channel_binding: "PGCHANNELBINDING" };

export interface ServerConfig extends pg.ClientConfig {
  requiresChannelBinding: boolean;
}

export function serverAt(url: string, env = process.env): ServerConfig {
  const escaped = (text = "") => encodeURIComponent(text.replace(/(%[\da-f]{2})+/gi, (run) => percentDecode(run)));
  const [address, ...rest] = url
    .replace(CREDENTIALS, (_, scheme, user, password) => `${scheme}${escaped(user)}:${escaped(password)}@`)
    .split("?");
  const query = new URLSearchParams(rest.join("?"));
  for (const [name, variable] of Object.entries(VARIABLES))
    if (env[variable] && !query.has(name)) query.set(name, env[variable]);
  translateTls(query);
  const binding = query.get("channel_binding");
  return {
    connectionString: `${address?.replaceAll(" ", "%20")}?${query}`,
    enableChannelBinding: binding === "require" || binding === "prefer",
    requiresChannelBinding: binding === "require",
  };
}

/** Left to itself, pg takes every mode but `disable` for `verify-full`. */
function translateTls(query: URLSearchParams): void {
  if (query.get("sslrootcert") === "system") {
    query.delete("sslrootcert");
    query.set("sslmode", "verify-full");
  }
  // Any CA vouches for anyone's server, so without a CA of one's own the name must be checked too.
  if (query.get("sslmode") === "verify-ca" && !query.has("sslrootcert")) query.set("sslmode", "verify-full");
  if (query.get("sslmode") === "allow") query.set("sslmode", "prefer");
  if (["prefer", "require", "verify-ca"].includes(query.get("sslmode") ?? "")) query.set("uselibpqcompat", "true");
}
