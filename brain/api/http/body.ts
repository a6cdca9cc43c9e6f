import type { IncomingMessage } from "node:http";
import { Rejection } from "../../store/rejection.ts";

const MAX_BODY_BYTES = 1024 * 1024;
const DISCARD_MS = 1000;
/**
 * The most memory that one outsider's unfinished request bodies may use in total. It fits a day's uploads in base64.
 */
export const MAX_OUTSIDERS_BYTES = 140 * 1024 * 1024;

const heldByOutsider = new Map<string, number>();

function hold(outsider: string | undefined, bytes: number): number {
  if (!outsider) return 0;
  const total = (heldByOutsider.get(outsider) ?? 0) + bytes;
  if (total > 0) heldByOutsider.set(outsider, total);
  else heldByOutsider.delete(outsider);
  return total;
}

export function readBody(request: IncomingMessage, most = MAX_BODY_BYTES, outsider?: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  const release = () => {
    for (const chunk of chunks.splice(0)) hold(outsider, -chunk.length);
  };
  return new Promise<Buffer>((resolve, reject) => {
    let size = 0;
    let isCrowded = false;
    let discarding: NodeJS.Timeout | undefined;
    const refuse = () =>
      reject(
        isCrowded
          ? new Rejection("too_many", "This token is sending too much at once. Send fewer requests side by side.")
          : new Rejection("too_large", `A request's body is at most ${most} bytes.`),
      );
    // Closing a socket with unread bytes resets it, and a client that is still sending would never see the answer.
    const discard = () => {
      discarding ??= setTimeout(refuse, DISCARD_MS);
      release();
    };

    if (Number(request.headers["content-length"]) > most) discard();
    request.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size > most) discard();
      if (discarding) return;
      chunks.push(chunk);
      isCrowded = hold(outsider, chunk.length) > MAX_OUTSIDERS_BYTES;
      if (isCrowded) discard();
    });
    request.on("end", () => (discarding ? refuse() : resolve(Buffer.concat(chunks))));
    request.on("error", () => reject(new Rejection("invalid", "The request's body broke off.")));
    request.on("close", release);
  }).finally(release);
}
