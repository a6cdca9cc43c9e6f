/**
 * Overwrites host-bound secrets in what their hosts send back. A job can make a host echo any text. If anything that
 * the job then observed depended on how much of that text matched, it could guess the value a letter at a time. So this
 * uses no ordinary search, whose time would leak that, and it decides what to hold back without looking for the value.
 */
import { randomInt, timingSafeEqual } from "node:crypto";
import { spellingsOf } from "./spellings.ts";

const STAR = 0x2a;
const SPACE = 0x20;
const TILDE = 0x7e;
const SEARCHED_AT_ONCE = 4096;
const HOLD_STEP_BYTES = 1024;
/** Random, so that no job can craft text with a chosen hash. */
const MULTIPLIER = randomInt(2 ** 20, 2 ** 27) * 8 + 3;

const isPrintable = (byte: number) => byte >= SPACE && byte <= TILDE;

interface Needle {
  bytes: Buffer;
  hash: number;
  /** The multiplier to the power of the length. */
  shift: number;
}

export interface ByteFilter {
  /** Gives as much as is safe to pass on so far. */
  push(bytes: Uint8Array): Uint8Array;
  /** Gives the rest. */
  end(): Uint8Array;
}

/** Every spelling of a host-bound value that is scrubbed. */
export function scrubbedSpellings(value: string): string[] {
  // Many servers decode a header's bytes as Latin-1, and so echo different text from what was sent.
  const misread = Buffer.from(value).toString("latin1");
  return [...new Set([value, misread].flatMap(spellingsOf))];
}

/** Stars take the place of a match byte for byte, which keeps lengths and framing such as git's intact. */
export class Scrubber {
  readonly #needles: Needle[];
  readonly #longest: number;
  readonly #shortest: number;
  readonly #spansLines: boolean;
  readonly #isPrintable: boolean;

  constructor(spellings: string[]) {
    this.#needles = [...new Set(spellings)].map((text) => needleOf(Buffer.from(text)));
    this.#longest = this.#needles.reduce((most, { bytes }) => Math.max(most, bytes.length), 0);
    this.#shortest = this.#needles.reduce((least, { bytes }) => Math.min(least, bytes.length), this.#longest);
    this.#isPrintable = this.#needles.every(({ bytes }) => bytes.every(isPrintable));
    this.#spansLines = this.#needles.some(({ bytes }) => bytes.some((byte) => byte < SPACE));
  }

  /** For a status line or header, which Node gives as Latin-1. */
  text(header: string): string {
    const raw = Buffer.from(header, "latin1");
    const shown = Buffer.from(raw);
    this.#overwrite(raw, shown);
    return shown.toString("latin1");
  }

  /**
   * Returns a filter for one body. Unless a value has a control character, no match can cross one. So everything up to
   * the last one is passed on at once, which keeps lines, events and git's progress flowing. Of the rest, a fixed
   * amount is held back.
   */
  stream(): ByteFilter {
    const hold = Math.ceil(this.#longest / HOLD_STEP_BYTES) * HOLD_STEP_BYTES;
    let held = { raw: Buffer.alloc(0), shown: Buffer.alloc(0) };
    return {
      push: (bytes) => {
        const raw = Buffer.concat([held.raw, bytes]);
        const shown = Buffer.concat([held.shown, bytes]);
        const unsearched = Math.max(0, held.raw.length - this.#longest);
        this.#overwrite(raw.subarray(unsearched), shown.subarray(unsearched));
        let safe = Math.max(0, raw.length - hold);
        if (!this.#spansLines) safe += raw.subarray(safe).findLastIndex((byte) => byte < SPACE) + 1;
        held = { raw: raw.subarray(safe), shown: shown.subarray(safe) };
        return shown.subarray(0, safe);
      },
      end: () => held.shown,
    };
  }

  /**
   * Skips printable runs that are too short to match, as most of an archive's are. What is skipped depends only on
   * lengths.
   */
  #overwrite(raw: Buffer, shown: Buffer): void {
    if (!this.#isPrintable || this.#shortest === 0) {
      this.#search(raw, shown);
      return;
    }
    for (let from = 0; from + this.#shortest <= raw.length; ) {
      let [start, end] = [from + this.#shortest, from + this.#shortest];
      while (start > from && isPrintable(raw[start - 1] as number)) start--;
      if (start === from) {
        // Short lines are searched together.
        end = Math.min(raw.length, end + SEARCHED_AT_ONCE);
        while (end < raw.length && isPrintable(raw[end] as number)) end++;
        this.#search(raw.subarray(start, end), shown.subarray(start, end));
      }
      from = start === from ? end : start;
    }
  }

  #search(raw: Buffer, shown: Buffer): void {
    const hashes = prefixHashes(raw);
    for (const { bytes, hash, shift } of this.#needles) {
      for (let start = -1; ; ) {
        start = nextWithHash(hashes, start + 1, bytes.length, hash, shift);
        if (start < 0) break;
        const end = start + bytes.length;
        if (timingSafeEqual(raw.subarray(start, end), bytes)) shown.fill(STAR, start, end);
      }
    }
  }
}

/** Rabin-Karp: the same work at every position, until the hash of a whole needle is there. */
function nextWithHash(hashes: Int32Array, from: number, length: number, hash: number, shift: number): number {
  for (let start = from, last = hashes.length - length; start < last; start++) {
    if ((((hashes[start + length] as number) - Math.imul(hashes[start] as number, shift)) | 0) === (hash | 0))
      return start;
  }
  return -1;
}

function prefixHashes(bytes: Buffer): Int32Array {
  const hashes = new Int32Array(bytes.length + 1);
  for (let index = 0, hash = 0, end = bytes.length; index < end; index++) {
    hash = (Math.imul(hash, MULTIPLIER) + (bytes[index] as number)) | 0;
    hashes[index + 1] = hash;
  }
  return hashes;
}

function needleOf(bytes: Buffer): Needle {
  const shift = bytes.reduce((power) => Math.imul(power, MULTIPLIER), 1);
  return { bytes, hash: prefixHashes(bytes)[bytes.length] ?? 0, shift };
}
