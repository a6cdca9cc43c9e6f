/** Rewrites headers between a browser and a task's server, so that the server sees a visitor on its own localhost. */
import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import type { Preview } from "./hosts.ts";

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect)$/;
/** A proxy in front of the brain adds these. They would contradict Host, or say who the owner is. */
const FROM_PROXY = /^(forwarded|via|x-forwarded-.*|x-real-ip|cf-.*|tailscale-.*)$/;
/** These headers act beyond the preview's origin, outlast the preview, or control a proxy in front of the brain. */
const FAR_REACHING =
  /^(clear-site-data|strict-transport-security|alt-svc|nel|report-to|x-accel-.*|x-sendfile|surrogate-control|.*cdn-cache-control)$/;
/**
 * Matches the dashboard's and the previews' cookies, also behind a leading "=": a browser sends a nameless cookie back
 * as its value alone.
 */
const OWN_COOKIE = /^[\s=]*(__Host-|__Secure-)?farhand(\d*|-preview)\s*=/i;

const without = (headers: IncomingHttpHeaders, ...unwanted: RegExp[]): OutgoingHttpHeaders =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !unwanted.some((pattern) => pattern.test(name))));

/**
 * Whether a request comes from the preview's own page, or is a navigation to it. Previews under one domain count as the
 * same site, so a browser also sends a preview's cookie with requests from other previews' pages.
 */
export function isFromOwnPage({ headers, method }: IncomingMessage, { origin }: Preview): boolean {
  const site = headers["sec-fetch-site"];
  // A form on a page that sends no referrer has the origin "null".
  if (site === "same-origin") return true;
  if (headers.origin !== undefined) return headers.origin === origin;
  return site === undefined || site === "none" || (method === "GET" && headers["sec-fetch-dest"] === "document");
}

/**
 * Call only after `isFromOwnPage` has passed. Host and Origin are rewritten, because dev servers refuse foreign ones.
 */
export function requestHeaders(given: IncomingHttpHeaders, { port, origin }: Preview): OutgoingHttpHeaders {
  const { cookie = "", referer, ...rest } = given;
  const local = `http://localhost:${port}`;
  const cookies = cookie.split(/; */).filter((pair) => pair && !OWN_COOKIE.test(pair));
  return {
    ...without(rest, HOP_BY_HOP, FROM_PROXY),
    host: `localhost:${port}`,
    ...(given.origin !== undefined && { origin: local }),
    ...(referer?.startsWith(`${origin}/`) && { referer: local + referer.slice(origin.length) }),
    ...(cookies.length > 0 && { cookie: cookies.join("; ") }),
    ...(given["transfer-encoding"] && { "transfer-encoding": "chunked" }),
  };
}

export function responseHeaders(given: IncomingHttpHeaders, { port, origin }: Preview): OutgoingHttpHeaders {
  const { location, "set-cookie": cookies = [], "cache-control": caching = "" } = given;
  const local = new RegExp(`^(https?:)?//(localhost|127\\.0\\.0\\.1|0\\.0\\.0\\.0|\\[::1?\\]):${port}(?=[/?#]|$)`, "i");
  const ownCaching = caching.split(/ *, */).filter((rule) => rule && !/^(public|private|s-maxage)/i.test(rule));
  return {
    ...without(given, HOP_BY_HOP, FAR_REACHING),
    ...(location && { location: location.replace(local, origin) }),
    // With no Domain, a cookie stays at this host.
    "set-cookie": cookies
      .filter((line) => !OWN_COOKIE.test(line))
      .map((line) => line.replace(/;\s*domain\s*=[^;]*/gi, "")),
    // Otherwise a shared cache in front of the brain could serve the response without a sign-in.
    "cache-control": ["private", ...ownCaching].join(", "),
    // These protect the preview even where browsers send no Sec-Fetch headers, as over plain HTTP. The last one
    // disables `document.domain`.
    "content-security-policy": [given["content-security-policy"] ?? [], "frame-ancestors 'self'"].flat().join(", "),
    "cross-origin-resource-policy": "same-origin",
    "origin-agent-cluster": "?1",
  };
}
