import { createHmac, timingSafeEqual } from "node:crypto";

/** GitHub's scheme, which the generic webhook shares. */
export const SIGNATURE_HEADER = "x-hub-signature-256";

export function isSigned(secret: string, body: Uint8Array, signature = ""): boolean {
  const expected = Buffer.from(`sha256=${createHmac("sha256", secret).update(body).digest("hex")}`);
  const given = Buffer.from(signature);
  return given.length === expected.length && timingSafeEqual(given, expected);
}
