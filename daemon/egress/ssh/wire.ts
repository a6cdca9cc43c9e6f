/** SSH's encoding of values (RFC 4251), and the framing of the agent protocol (RFC 9987). */
import { createHash } from "node:crypto";
import type { Readable } from "node:stream";

/** OpenSSH's own limit. */
const MAX_MESSAGE_BYTES = 256 * 1024;

export const Message = {
  FAILURE: 5,
  SUCCESS: 6,
  REQUEST_IDENTITIES: 11,
  IDENTITIES_ANSWER: 12,
  SIGN_REQUEST: 13,
  SIGN_RESPONSE: 14,
  EXTENSION: 27,
} as const;

export class Malformed extends Error {}

/** Every method throws Malformed if the data ends too soon. */
export class Reader {
  #rest: Buffer;

  constructor(data: Buffer) {
    this.#rest = data;
  }

  get isAtEnd(): boolean {
    return this.#rest.length === 0;
  }

  bytes(length: number): Buffer {
    if (length > this.#rest.length) throw new Malformed();
    const taken = this.#rest.subarray(0, length);
    this.#rest = this.#rest.subarray(length);
    return taken;
  }

  byte = () => this.bytes(1).readUInt8();
  uint32 = () => this.bytes(4).readUInt32BE();
  uint64 = () => this.bytes(8).readBigUInt64BE();
  string = () => this.bytes(this.uint32());
  text = () => this.string().toString();
}

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

export const string = (value: Buffer | string) => Buffer.concat([uint32(Buffer.byteLength(value)), Buffer.from(value)]);
export const message = (type: number, ...fields: Buffer[]) => Buffer.concat([Buffer.of(type), ...fields]);

/** Reads no further while the caller works on a message. Throws Malformed for one that is too long. */
export async function* messagesFrom(stream: Readable): AsyncGenerator<Buffer> {
  let pending = Buffer.alloc(0);
  for await (const chunk of stream) {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 4) {
      const length = pending.readUInt32BE();
      if (length > MAX_MESSAGE_BYTES) throw new Malformed();
      if (pending.length < 4 + length) break;
      yield pending.subarray(4, 4 + length);
      pending = pending.subarray(4 + length);
    }
  }
}

/** Takes a line that ends with a key's base64 text. */
export const blobOf = (publicKey: string) => Buffer.from(publicKey.slice(publicKey.lastIndexOf(" ") + 1), "base64");

/** As `ssh-add -l` prints it. */
export const fingerprintOf = (blob: Buffer) =>
  `SHA256:${createHash("sha256").update(blob).digest("base64").replace(/=+$/, "")}`;
