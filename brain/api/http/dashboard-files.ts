/** The dashboard's files, which hold nothing of the owner's and so need no token. */
import { readdirSync, readFileSync } from "node:fs";
import { extname } from "node:path";
import { gzipSync } from "node:zlib";
import { Rejection } from "../../store/rejection.ts";

const FOLDER = new URL("./web/", import.meta.url);
const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml; charset=utf-8",
  ".png": "image/png",
  ".webmanifest": "application/manifest+json",
};
const HASHED = /-[A-Z\d]{8}\./;

const POLICY = [
  ...["default-src 'none'", "script-src 'self'", "style-src 'self'", "img-src 'self'", "connect-src 'self'"],
  ...["manifest-src 'self'", "worker-src 'self'"],
  ...["base-uri 'none'", "form-action 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"],
].join("; ");

let files: Map<string, { plain: Buffer; gzipped?: Buffer }> | undefined;

/** Serves a dashboard file. All are read on first use, so upgrading a running brain never mixes two releases. */
export function dashboardFile(name: string, acceptEncoding = ""): Response {
  files ??= new Map(readdirSync(FOLDER).map((file) => [file, { plain: readFileSync(new URL(file, FOLDER)) }]));
  const file = files.get(name);
  if (!file) throw new Rejection("not_found", "The dashboard has no such file. Reload the page.");
  const isGzipped = /\bgzip\b/.test(acceptEncoding);
  file.gzipped ??= gzipSync(file.plain);
  return new Response(new Uint8Array(isGzipped ? file.gzipped : file.plain), {
    headers: {
      "content-type": TYPES[extname(name)] ?? "application/octet-stream",
      "cache-control": HASHED.test(name) ? "max-age=31536000, immutable" : "no-cache",
      "content-security-policy": POLICY,
      "referrer-policy": "same-origin",
      "service-worker-allowed": "/",
      vary: "accept-encoding",
      ...(isGzipped && { "content-encoding": "gzip" }),
    },
  });
}
