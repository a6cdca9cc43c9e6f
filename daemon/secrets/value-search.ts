/**
 * Finds hidden values in bytes that come one at a time. There may be megabytes of them, too many to build an automaton for.
 * So a value is looked up by its last bytes and then by its first, and only the few short ones go to an automaton.
 */
import { PatternSearch } from "./pattern-search.ts";
import { isRows, RowSearch } from "./row-prints.ts";

const NEWLINE = 0x0a;
const WINDOW_BYTES = 8;
/** Longer than any value. */
export const RING_BYTES = 2 ** 15;
const FILTER_SIZE = 2 ** 18;
const scratch = Buffer.alloc(RING_BYTES);

/** Within 30 bits, so that V8 keeps it as a small integer. */
const mix = (one: number, other: number) => (Math.imul(one ^ (one >>> 15), 0x9e3779b1) + other) & 0x3fffffff;
const windowAt = (at: number) => mix(scratch.readInt32BE(at), scratch.readInt32BE(at + 4));
const outlineOf = (first: number, last: number, length: number) => mix(mix(first, length), last);

/** A prefix that marks a raw value, in which each further character stands for one byte. Any other value is text. */
export const RAW = "\0r";
/** Like RAW, for a sample of a file that is too large to mask whole. The output around a sample is masked too. */
export const SAMPLE = "\0s";
export const SAMPLE_EVERY_BYTES = 4096;

/** With one byte in each character. */
function bytesOf(value: string): string {
  const isAscii = Buffer.byteLength(value) === value.length;
  const bytes = value[0] === "\0" ? value.slice(RAW.length) : isAscii ? value : Buffer.from(value).toString("latin1");
  return bytes.replaceAll("\r", "\n");
}

export class ValueSearch {
  /** Whether a sample has ended at a byte since this was last cleared. */
  sawSample = false;
  readonly #values = new Set<string>();
  readonly #samples = new Set<string>();
  readonly #short: PatternSearch;
  readonly #rows: RowSearch | undefined;
  /** By the hash of a value's last bytes. */
  readonly #lengths = new Map<number, number[]>();
  /** Rules out most hashes faster than the map can. */
  readonly #filter = new Uint8Array(FILTER_SIZE);
  readonly #outlines = new Set<number>();
  /** A ring buffer of the latest bytes. Each is written twice, so that any run of them is contiguous. */
  readonly #bytes = Buffer.alloc(2 * RING_BYTES);
  /** The hash of the window that ends at each of them. */
  readonly #windows = new Int32Array(RING_BYTES);
  #count = 0;
  #older = 0;
  #newer = 0;

  constructor(values: Iterable<string>) {
    const short: Buffer[] = [];
    const rows: string[] = [];
    for (const value of values) {
      if (isRows(value)) {
        rows.push(value);
        continue;
      }
      const bytes = bytesOf(value);
      this.#values.add(bytes);
      if (value.startsWith(SAMPLE)) this.#samples.add(bytes);
    }
    for (const value of this.#values) {
      const length = scratch.write(value, "latin1");
      if (length < WINDOW_BYTES) {
        short.push(Buffer.from(value, "latin1"));
        continue;
      }
      const last = windowAt(length - WINDOW_BYTES);
      this.#filter[last & (FILTER_SIZE - 1)] = 1;
      const lengths = this.#lengths.get(last) ?? [];
      if (!lengths.includes(length)) this.#lengths.set(last, [...lengths, length]);
      this.#outlines.add(outlineOf(windowAt(0), last, length));
    }
    this.#short = new PatternSearch(short);
    this.#rows = rows.length > 0 ? new RowSearch(rows) : undefined;
  }

  get isEmpty(): boolean {
    return this.#values.size === 0 && !this.#rows;
  }

  has(value: string): boolean {
    return this.#values.has(bytesOf(value));
  }

  reset(): void {
    this.#count = 0;
    this.#short.reset();
  }

  /** Gives the length of the longest value that ends with this byte, or zero. */
  step(byte: number): number {
    const at = this.#count++ & (RING_BYTES - 1);
    this.#older = (this.#older << 8) | (this.#newer >>> 24);
    this.#newer = (this.#newer << 8) | byte;
    const last = mix(this.#older, this.#newer);
    this.#windows[at] = last;
    this.#bytes[at] = this.#bytes[at + RING_BYTES] = byte;
    let longest = this.#short.step(byte);
    const row = byte === NEWLINE && this.#rows?.longestBefore(this.#bytes, at + RING_BYTES, this.#count - 1);
    if (row) longest = Math.max(longest, row + 1);
    const lengths = this.#filter[last & (FILTER_SIZE - 1)] && this.#lengths.get(last);
    if (!lengths) return longest;
    for (const length of lengths) {
      if (length <= longest || length > this.#count) continue;
      const end = at + RING_BYTES + 1;
      const first = this.#windows[(end - 1 - length + WINDOW_BYTES) % RING_BYTES] ?? 0;
      const isLikely = this.#outlines.has(outlineOf(first, last, length));
      const found = isLikely ? this.#bytes.toString("latin1", end - length, end) : "";
      if (!isLikely || !this.#values.has(found)) continue;
      longest = length;
      this.sawSample ||= this.#samples.has(found);
    }
    return longest;
  }
}
