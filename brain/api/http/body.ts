import type { IncomingMessage } from "node:http";
import { Rejection } from "../../store/rejection.ts";

const MAX_BODY_BYTES = 1024 * 1024;
const DISCARD_MS = 1000;

export function readBody(request: IncomingMessage, most = MAX_BODY_BYTES): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    let discarding: NodeJS.Timeout | undefined;
    const refuse = () => reject(new Rejection("too_large", `A request's body is at most ${most} bytes.`));
    // Closing a socket with unread bytes resets it, and a client that is still sending would never see the answer.
    const discard = () => {
      discarding ??= setTimeout(refuse, DISCARD_MS);
    };

    if (Number(request.headers["content-length"]) > most) discard();
    request.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size > most) discard();
      if (!discarding) chunks.push(chunk);
    });
    request.on("end", () => (discarding ? refuse() : resolve(Buffer.concat(chunks))));
    request.on("error", () => reject(new Rejection("invalid", "The request's body broke off.")));
  });
}
