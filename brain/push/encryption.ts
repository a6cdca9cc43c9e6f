/** Encrypts a message so that only one browser can read it (RFC 8291). */
import { createCipheriv, createECDH, hkdfSync, randomBytes } from "node:crypto";

/** Push services needn't accept more than this, including the header. So the message always fits in one record. */
const RECORD_BYTES = 4096;
const LAST_RECORD = Buffer.of(2);

export interface BrowserKeys {
  p256dh: string;
  auth: string;
}

const derive = (secret: Buffer, salt: Buffer, info: Buffer | string, length: number) =>
  Buffer.from(hkdfSync("sha256", secret, salt, info, length));

/** Throws if `p256dh` is no point on the curve. */
export function encrypt(text: string, { p256dh, auth }: BrowserKeys): Buffer<ArrayBuffer> {
  const ours = createECDH("prime256v1");
  const [ourKey, theirKey] = [ours.generateKeys(), Buffer.from(p256dh, "base64url")];
  const info = Buffer.concat([Buffer.from("WebPush: info\0"), theirKey, ourKey]);
  const secret = derive(ours.computeSecret(theirKey), Buffer.from(auth, "base64url"), info, 32);
  const salt = randomBytes(16);
  const key = derive(secret, salt, "Content-Encoding: aes128gcm\0", 16);
  const cipher = createCipheriv("aes-128-gcm", key, derive(secret, salt, "Content-Encoding: nonce\0", 12));
  const sizes = Buffer.alloc(5);
  sizes.writeUInt32BE(RECORD_BYTES);
  sizes.writeUInt8(ourKey.length, 4);
  const record = [cipher.update(text), cipher.update(LAST_RECORD), cipher.final(), cipher.getAuthTag()];
  return Buffer.concat([salt, sizes, ourKey, ...record]);
}
