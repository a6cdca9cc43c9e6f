/** Frames messages on a byte stream. Each has a header whose last four bytes are the message's length. */

export interface Framing {
  headerBytes: number;
  maxBytes: number;
}

export function headerFor({ headerBytes }: Framing, body: { length: number }): Buffer {
  const header = Buffer.alloc(headerBytes);
  header.writeUInt32BE(body.length, headerBytes - 4);
  return header;
}

export const withHeader = (framing: Framing, body: Uint8Array) => Buffer.concat([headerFor(framing, body), body]);

/** Returns a function that takes the stream's next bytes and yields the messages that they complete. */
export function messageSplitter({ headerBytes, maxBytes }: Framing): (data: Buffer) => Generator<Buffer> {
  let pieces: Buffer[] = [];
  let size = 0;
  let needed = headerBytes;
  return function* (data) {
    pieces.push(data);
    size += data.length;
    while (size >= needed) {
      const pending = pieces.length === 1 && pieces[0] ? pieces[0] : Buffer.concat(pieces);
      const length = pending.readUInt32BE(headerBytes - 4);
      if (length > maxBytes) throw new Error(`a message of ${length} bytes is over the limit`);
      const end = headerBytes + length;
      const isWhole = size >= end;
      pieces = [isWhole ? pending.subarray(end) : pending];
      [size, needed] = isWhole ? [size - end, headerBytes] : [size, end];
      if (isWhole) yield pending.subarray(headerBytes, end);
    }
  };
}
