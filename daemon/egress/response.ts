/** Hands a host's response to the job. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { PassThrough, Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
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
 * The body is passed on decompressed and without its compressed length, which would tell how well a guess beside the
 * secret matched it. A response that breaks off takes with it whatever the scrubber was holding back.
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
  const scrubbing = new Transform({
    transform: (chunk: Buffer, _encoding, done) => done(null, body.push(chunk)),
    flush(done) {
      to.addTrailers(scrub(pairsOf(from.rawTrailers)));
      done(null, body.end());
    },
  });
  await pipeline([from, ...decoders.map((make) => make()), scrubbing, to]);
}
