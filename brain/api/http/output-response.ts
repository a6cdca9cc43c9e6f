import type { OutputLine } from "../../../common/api/views.ts";
import type { Piece } from "../../machines/output.ts";

export const RAW_BYTES = "application/octet-stream";
export const NDJSON = "application/x-ndjson";

/** The output as raw bytes. A part that wasn't kept is replaced by a marker with its size. */
async function* asBytes(pieces: AsyncIterable<Piece>, from: number): AsyncGenerator<Uint8Array> {
  let expected = from;
  for await (const { offset, data } of pieces) {
    if (offset > expected) yield Buffer.from(`\n[${offset - expected} bytes dropped]\n`);
    expected = offset + data.length;
    yield data;
  }
}

async function* asLines(pieces: AsyncIterable<Piece>): AsyncGenerator<Uint8Array> {
  for await (const { offset, data } of pieces) {
    const line: OutputLine = { offset, data: Buffer.from(data).toString("base64") };
    yield Buffer.from(`${JSON.stringify(line)}\n`);
  }
}

/** A response body that is written as it arrives, without the copying that a standard Response does. */
export class Streamed {
  constructor(
    readonly type: string,
    readonly chunks: AsyncIterable<Uint8Array>,
  ) {}
}

export const outputResponse = (pieces: AsyncIterable<Piece>, from: number, format: "bytes" | "ndjson") =>
  format === "bytes" ? new Streamed(RAW_BYTES, asBytes(pieces, from)) : new Streamed(NDJSON, asLines(pieces));
