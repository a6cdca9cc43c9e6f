import { Rejection } from "../store/rejection.ts";

const MAX_BODY_BYTES = 1024 * 1024;
const DISCARD_MS = 1000;

export async function readBody({ body, headers }: Request): Promise<string> {
  if (!body) return "";
  if (Number(headers.get("content-length")) > MAX_BODY_BYTES) return refuse(body);
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body.values({ preventCancel: true })) {
    size += chunk.length;
    if (size > MAX_BODY_BYTES) break;
    chunks.push(chunk);
  }
  return size > MAX_BODY_BYTES ? refuse(body) : new TextDecoder().decode(Buffer.concat(chunks));
}

/** Closing a socket with unread bytes resets it, and a client that is still sending would never see the answer. */
async function refuse(body: ReadableStream): Promise<never> {
  const discarding = body.pipeTo(new WritableStream(), {
    signal: AbortSignal.timeout(DISCARD_MS),
    preventCancel: true,
  });
  // A client that is too slow, or has gone, gets the same answer.
  await discarding.catch(() => {});
  throw new Rejection("too_large", `A request's body is at most ${MAX_BODY_BYTES} bytes.`);
}
