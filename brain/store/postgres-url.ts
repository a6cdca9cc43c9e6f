/** Reads a database's URL as libpq would, since that is what hosts write their URLs for. */
import { unescape as percentDecode } from "node:querystring";
import type pg from "pg";

/**
 * The password may contain any character unescaped. The lookahead keeps an @ in the query string from being read as the
 * end of the password.
 */
const CREDENTIALS =
  /^(\w+:\/\/)(?![^:@/?]*(?::\d+)?(?:\/[^@?]*)?\?\w+=)([^:/?]*)(?::(.*?))?@(?=[^@/?#]*(?:\/[^@?#]*)?(?:\?\w+=|\??$))/s;
const VARIABLES = { sslmode: "PGSSLMODE", sslrootcert: "PGSSLROOTCERT", channel_binding: "PGCHANNELBINDING" };
const MODES_WITHOUT_NAME_CHECK = ["require", "verify-ca"];

export interface ServerConfig extends pg.ClientConfig {
  requiresChannelBinding: boolean;
  /** The URL asks for TLS, and doesn't have the server's name checked. */
  skipsNameCheck: boolean;
}

export function serverAt(url: string, env = process.env): ServerConfig {
  const escaped = (text = "") => encodeURIComponent(text.replace(/(%[\da-f]{2})+/gi, (run) => percentDecode(run)));
  const [address, ...rest] = url
    .replace(CREDENTIALS, (_, scheme, user, password) => `${scheme}${escaped(user)}:${escaped(password)}@`)
    .split("?");
  const query = new URLSearchParams(rest.join("?"));
  // `ssl=true` is part of the URL, so it outranks PGSSLMODE. For it, pg checks the certificate in full, unlike libpq.
  if (["true", "1"].includes(query.get("ssl") ?? "") && !query.has("sslmode")) query.set("sslmode", "verify-full");
  for (const [name, variable] of Object.entries(VARIABLES))
    if (env[variable] && !query.has(name)) query.set(name, env[variable]);
  translateTls(query);
  const binding = query.get("channel_binding");
  return {
    connectionString: `${address?.replaceAll(" ", "%20")}?${query}`,
    enableChannelBinding: binding === "require" || binding === "prefer",
    requiresChannelBinding: binding === "require",
    skipsNameCheck: MODES_WITHOUT_NAME_CHECK.includes(query.get("sslmode") ?? ""),
  };
}

/** Makes pg treat `sslmode` as libpq does. By default, pg treats every mode except `disable` as `verify-full`. */
function translateTls(query: URLSearchParams): void {
  if (query.get("sslrootcert") === "system") {
    query.delete("sslrootcert");
    query.set("sslmode", "verify-full");
  }
  // A public CA signs certificates for anyone's server, so without `sslrootcert` the name must be checked too.
  if (query.get("sslmode") === "verify-ca" && !query.has("sslrootcert")) query.set("sslmode", "verify-full");
  // pg never falls back to plain text. For `prefer` it would also ignore sslrootcert.
  if (["allow", "prefer"].includes(query.get("sslmode") ?? "")) query.set("sslmode", "require");
  if (MODES_WITHOUT_NAME_CHECK.includes(query.get("sslmode") ?? "")) query.set("uselibpqcompat", "true");
}
