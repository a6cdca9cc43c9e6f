/**
 * A large hidden file has too many rows to keep as values, so each is kept as a fingerprint of 8 bytes. A row is hashed
 * from its end, so one pass over a line of output finds it after any prefix, such as the file name that grep prints.
 */

/** A value that begins with this is a list of fingerprints, with one byte in each character. */
const ROWS = "\0p";
/** Shorter rows are too likely to be ordinary text. Longer ones are covered by samples. */
const ROW_BYTES = { least: 16, most: 8192 };
const NEWLINE = 0x0a;
const RETURN = 0x0d;

const mixOne = (hash: number, byte: number) => Math.imul(hash ^ byte, 0x01000193) ^ (hash >>> 15);
const mixOther = (hash: number, byte: number) => (Math.imul(hash + byte + 1, 0x9e3779b1) ^ (hash >>> 13)) | 0;

export const isRows = (value: string) => value.startsWith(ROWS);

export function rowsOf(content: Buffer): string {
  const prints = new Int32Array(2 * Math.ceil(content.length / ROW_BYTES.least));
  let [count, length, one, other] = [0, 0, 0, 0];
  for (let at = content.length - 1; at >= -1; at--) {
    const byte = at < 0 ? NEWLINE : (content[at] ?? 0);
    if (byte === NEWLINE || byte === RETURN) {
      if (length >= ROW_BYTES.least && length <= ROW_BYTES.most) {
        prints[count++] = one;
        prints[count++] = other;
      }
      length = one = other = 0;
    } else if (byte !== 0) {
      length++;
      one = mixOne(one, byte);
      other = mixOther(other, byte);
    }
  }
  return ROWS + Buffer.from(prints.buffer).toString("latin1", 0, count * prints.BYTES_PER_ELEMENT);
}

export class RowSearch {
  /** A hash table with open addressing. One half of a fingerprint picks the slot, which holds the other half. Zero is free. */
  readonly #slots: Int32Array;

  constructor(values: string[]) {
    const lists = values.map((value) => Buffer.from(value.slice(ROWS.length), "latin1"));
    const rows = lists.reduce((total, { length }) => total + length / 8, 0);
    this.#slots = new Int32Array(2 * rows + 1);
    for (const list of lists) {
      for (let at = 0; at < list.length; at += 8) {
        const other = list.readInt32LE(at + 4);
        this.#slots[this.#slotFor(list.readInt32LE(at), other)] = other;
      }
    }
  }

  /** The length of the longest row that ends just before `end`, or zero. At most `known` bytes lie before `end`. */
  longestBefore(bytes: Buffer, end: number, known: number): number {
    let [longest, one, other] = [0, 0, 0];
    for (let length = 1; length <= Math.min(known, ROW_BYTES.most); length++) {
      const byte = bytes[end - length] ?? NEWLINE;
      if (byte === NEWLINE) break;
      one = mixOne(one, byte);
      other = mixOther(other, byte);
      const before = length < known ? (bytes[end - length - 1] ?? 0) : 0;
      if (length >= ROW_BYTES.least && !isInWord(before) && this.#slots[this.#slotFor(one, other)]) longest = length;
    }
    return longest;
  }

  #slotFor(one: number, other: number): number {
    const slots = this.#slots;
    let at = (one >>> 0) % slots.length;
    while (slots[at] && slots[at] !== other) at = (at + 1) % slots.length;
    return at;
  }
}

/** A digit or an ASCII letter. No row is looked for straight after one. */
const isInWord = (byte: number) => (byte >= 0x30 && byte <= 0x39) || ((byte | 0x20) >= 0x61 && (byte | 0x20) <= 0x7a);
