/** Hands a host's response to the job. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { PassThrough, type Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setImmediate } from "node:timers/promises";
import { createBrotliDecompress, createGunzip, createInflate } from "node:zlib";
import type { Scrubber } from "../secrets/scrubber.ts";
import { endToEnd, type Header, listIn, pairsOf, without } from "./headers.ts";
import { Refusal } from "./refusal.ts";

export const DECODERS = new Map<string, () => Transform>([
  ["gzip", createGunzip],
  ["x-gzip", createGunzip],
  ["deflate", createInflate],
  ["br", createBrotliDecompress],
]);
const MAX_ENCODINGS = 2;
const GATHERED_BYTES = 96 * 1024;

export async function relayUntouched(from: IncomingMessage, to: ServerResponse): Promise<void> {
  to.writeHead(from.statusCode ?? 502, from.statusMessage, endToEnd(from).flat()).flushHeaders();
  const body = new PassThrough({
    flush(done) {
      to.addTrailers(pairsOf(from.rawTrailers));
      done();
    },
  });
  await pipeline(from, body, to);
}

/**
 * Passes the body on decompressed, and drops its compressed length, which would reveal how well a guess next to the
 * secret matched it. If the response breaks off, whatever the scrubber was holding back is discarded.
 */
export async function relayScrubbed(from: IncomingMessage, to: ServerResponse, scrubber: Scrubber): Promise<void> {
  const status = from.statusCode ?? 502;
  const encodings = listIn(from.headers["content-encoding"]).filter((name) => name !== "identity");
  const decoders = encodings.flatMap((name) => DECODERS.get(name) ?? []).reverse();
  const framed = ["", "chunked"].includes(listIn(from.headers["transfer-encoding"]).join());
  if (decoders.length !== encodings.length || decoders.length > MAX_ENCODINGS || !framed) {
    throw new Refusal(
      502,
      "withheld a response from a secret's host: it can't read its encoding to check it for the secret.",
    );
  }
  if (status === 206) {
    throw new Refusal(
      502,
      "withheld a partial response from a secret's host: it could hold a piece of the secret. Ask for the whole.",
    );
  }

  const scrub = (headers: Header[]) =>
    headers.map(([name, value]): Header => [scrubber.text(name), scrubber.text(value)]);
  const headers = without(endToEnd(from), [
    "accept-ranges",
    ...(decoders.length > 0 ? ["content-encoding", "content-length"] : []),
  ]);
  to.writeHead(status, scrubber.text(from.statusMessage ?? ""), scrub(headers).flat()).flushHeaders();

  const body = scrubber.stream();
  async function* scrubbed(chunks: AsyncIterable<Buffer>) {
    for await (const chunk of chunks) {
      yield body.push(chunk);
      // TLS delivers 16 KiB at a time. Waiting one turn of the event loop lets those pieces be passed on together.
      await setImmediate();
    }
    to.addTrailers(scrub(pairsOf(from.rawTrailers)));
    yield body.end();
  }
  const gathering = new PassThrough({ highWaterMark: GATHERED_BYTES });
  await Promise.all([
    pipeline([from, ...decoders.map((make) => make()), gathering]),
    pipeline(gathering, scrubbed, to),
  ]);
}
