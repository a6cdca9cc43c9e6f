import { createHash, timingSafeEqual } from "node:crypto";

const digest = (text: string) => createHash("sha256").update(text).digest();

/** Says what is wrong with an Authorization header, if anything is. */
export function tokenFault(header: string | undefined, token: string): string | undefined {
  const given = /^Bearer +(.+)$/i.exec(header ?? "")?.[1];
  if (!given) return "The request has no token. Send `Authorization: Bearer TOKEN`.";
  return timingSafeEqual(digest(given), digest(token)) ? undefined : "The token is wrong.";
}
