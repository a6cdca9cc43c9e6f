/** Whether a request is within the methods and paths that a secret is limited to, however its host reads it. */
import type { IncomingHttpHeaders } from "node:http";
import { unescape as percentDecode } from "node:querystring";
import type { SecretRule } from "../policy/policy.ts";

/** Some frameworks obey these over the request line. */
const METHOD_OVERRIDES = ["x-http-method-override", "x-http-method", "x-method-override"];
const PATH_OVERRIDES = ["x-original-url", "x-rewrite-url", "x-original-uri", "x-forwarded-uri", "x-forwarded-prefix"];

export interface RequestHead {
  method: string;
  /** With its query, as it is sent. */
  path: string;
  headers: IncomingHttpHeaders;
}

export function isWithinLimits(
  { methods, paths }: Pick<SecretRule, "methods" | "paths">,
  request: RequestHead,
): boolean {
  const [path = "", ...query] = request.path.split("?");
  const sends = (names: string[]) =>
    Object.keys(request.headers).some((name) => names.includes(name.replaceAll("_", "-")));
  if (methods.length > 0) {
    if (sends(METHOD_OVERRIDES) || new URLSearchParams(query.join("?")).has("_method")) return false;
    if (!methods.some((method) => method.toUpperCase() === request.method)) return false;
  }
  if (paths.length === 0) return true;
  return !sends(PATH_OVERRIDES) && !isAmbiguous(path) && paths.some((pattern) => covers(pattern, path));
}

/**
 * Whether the path has dot segments, backslashes, double encoding or the like. Servers differ on what these mean, so
 * they are refused instead of resolved.
 */
function isAmbiguous(path: string): boolean {
  const decoded = percentDecode(path).normalize("NFKC");
  return /[\\#\p{Cc}\ufffd]|%[\da-fu]|\/[. ]+(?:[/;?]|$)|\/;/iu.test(decoded);
}

/**
 * A pattern covers its own path and all beneath it. Only some servers treat an encoded slash as a separator, so both
 * readings must match.
 */
function covers(pattern: string, path: string): boolean {
  const readings = [
    (text: string) => text.split("/").map((part) => percentDecode(part)),
    (text: string) => percentDecode(text).split("/"),
  ];
  return readings.every((segmentsOf) => {
    const segments = segmentsOf(path);
    return segmentsOf(pattern.replace(/\/+$/, "")).every((wanted, index) => segmentMatches(wanted, segments[index]));
  });
}

/** Each `*` stands for any text. This avoids regular expressions, which a job could make backtrack for minutes. */
function segmentMatches(pattern: string, segment: string | undefined): boolean {
  const [first = "", ...middle] = pattern.split("*");
  const last = middle.pop();
  if (last === undefined) return segment === pattern;
  if (segment === "" || !segment?.startsWith(first)) return false;
  let position = first.length;
  for (const piece of middle) {
    const found = segment.indexOf(piece, position);
    if (found < 0) return false;
    position = found + piece.length;
  }
  return segment.slice(position).endsWith(last);
}
