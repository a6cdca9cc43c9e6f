/** JSON-RPC as lines of text. The SDK's own reader closes the connection at a line that is too long, so this one is used. */
import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { type AnyMessage, RequestError, type Stream } from "@agentclientprotocol/sdk";
import { z } from "zod";

/** Room for the largest attachment in base64. */
const MAX_LINE_BYTES = 48 * 2 ** 20;
const HEAD_BYTES = 200;
const NEWLINE = 10;
/** Once the input has ended, the requests that were just read get this long to be answered. */
const LAST_ANSWERS_MS = 500;
/** The id of a request that names it before its parameters, as editors do. */
const LEADING_ID = /^\s*\{(?:\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*,)*\s*"id"\s*:\s*(-?\d+|"[\w .:-]*")\s*,/;

const Id = z.union([z.string(), z.number(), z.null()]);
const Envelope = z
  .looseObject({ jsonrpc: z.literal("2.0"), id: Id.optional(), method: z.string().optional() })
  .refine((message) => "method" in message || ("id" in message && ("result" in message || "error" in message)));

type Line = { text: string; isCut: boolean };

export function lineStream(input: Readable, output: Writable): Stream {
  // A write fails only if the editor has gone, and then the input ends too.
  output.on("error", () => {});
  const write = (message: object) =>
    new Promise<void>((resolve) => output.write(`${JSON.stringify(message)}\n`, () => resolve()));
  const refuse = (id: unknown, error: RequestError) =>
    write({ jsonrpc: "2.0", id: Id.safeParse(id).data ?? null, error: error.toErrorResponse() });

  async function* messages(): AsyncGenerator<AnyMessage> {
    for await (const { text, isCut } of linesOf(input)) {
      if (isCut) {
        const cause = `the message is over ${MAX_LINE_BYTES / 2 ** 20} MiB. Attach fewer or smaller files.`;
        await refuse(parse(LEADING_ID.exec(text)?.[1] ?? ""), RequestError.invalidRequest(undefined, cause));
      } else if (text.trim()) {
        const value = parse(text);
        if (value === undefined) await refuse(null, RequestError.parseError());
        else if (Envelope.safeParse(value).success) yield value as AnyMessage;
        else await refuse(Object(value).id, RequestError.invalidRequest(undefined, "it is no JSON-RPC 2.0 message."));
      }
    }
    await sleep(LAST_ANSWERS_MS);
  }

  const incoming = messages();
  const readable = new ReadableStream<AnyMessage>({
    async pull(controller) {
      const next = await incoming.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
  });
  return { readable, writable: new WritableStream({ write }) };
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Of a line that is too long, only the start is kept. */
async function* linesOf(input: AsyncIterable<Buffer>): AsyncGenerator<Line> {
  let pieces: Buffer[] = [];
  let size = 0;
  function add(piece: Buffer) {
    pieces.push(piece);
    size += piece.length;
    if (size > MAX_LINE_BYTES) pieces = [Buffer.concat(pieces, HEAD_BYTES)];
  }
  function take(): Line {
    const line = { text: Buffer.concat(pieces).toString(), isCut: size > MAX_LINE_BYTES };
    [pieces, size] = [[], 0];
    return line;
  }
  for await (const chunk of input) {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      add(chunk.subarray(start, end));
      yield take();
      start = end + 1;
    }
    add(chunk.subarray(start));
  }
  yield take();
}
