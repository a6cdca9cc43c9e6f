/**
 * Masks a job's own exposed secrets in its output. This stops accidents, not a command that means to leak them. Never
 * use it for a host-bound secret. It holds back exactly the bytes that could become a match, and a job could learn the
 * value by watching that.
 */
import { PatternSearch } from "./pattern-search.ts";
import type { ByteFilter } from "./scrubber.ts";
import { base64, jsonSpellings, spellingsOf } from "./spellings.ts";

export const MARK = Buffer.from("[masked]");
const NEWLINE = 0x0a;
/**
 * Bytes that are ignored in both values and output. This handles a shell's quoting, wrapped lines and a terminal's
 * CRLF.
 */
const FILLER = new Uint8Array(256);
for (const byte of Buffer.from(" \t\r\n'\"\\")) FILLER[byte] = 1;
/** More filler than this in a row ends a match, so that what is held back is bounded. */
const MAX_GAP_BYTES = 256;
/** Shorter fragments of a value are ignored. They aren't worth masking every "}" for, or delaying the end of a line. */
const MIN_FRAGMENT_BYTES = 4;

const UNMASKED: ByteFilter = { push: (bytes) => bytes, end: () => new Uint8Array() };

export function maskerFor(values: string[]): ByteFilter {
  return values.length === 0 ? UNMASKED : new Masker(values.flatMap(patternsOf));
}

function patternsOf(value: string): Uint8Array[] {
  const significant = (texts: string[]) =>
    [...new Set(texts)].map((text) => Buffer.from(text).filter((byte) => !FILLER[byte]));
  const whole = [...spellingsOf(value), octalEscaped(value), base64(value), base64(`${value}\n`)];
  const lines = value.split("\n").flatMap((line) => [line, ...jsonSpellings(line), octalEscaped(line)]);
  return [...significant(whole), ...significant(lines).filter(({ length }) => length >= MIN_FRAGMENT_BYTES)];
}

/** As a shell with no UTF-8 locale quotes it. */
function octalEscaped(text: string): string {
  return Buffer.from(text)
    .toString("latin1")
    .replace(/[^\t\n\r -~]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`);
}

class Masker implements ByteFilter {
  readonly #search: PatternSearch;
  /** A ring buffer of the output positions of the latest bytes that aren't filler. */
  readonly #positions: Float64Array;
  #searched = 0;
  #gap = 0;
  /** The output not yet passed on, where it starts, and which of its bytes are part of a match. */
  #held = Buffer.alloc(0);
  #heldFrom = 0;
  #hidden = new Uint8Array();
  #endedHidden = false;

  constructor(patterns: Uint8Array[]) {
    this.#search = new PatternSearch(patterns);
    this.#positions = new Float64Array(patterns.reduce((most, { length }) => Math.max(most, length), 1));
  }

  push(bytes: Uint8Array): Uint8Array {
    const first = this.#held.length;
    const hidden = new Uint8Array(first + bytes.length);
    hidden.set(this.#hidden);
    this.#hidden = hidden;
    this.#held = Buffer.concat([this.#held, bytes]);

    let settled = 0;
    for (let index = first; index < hidden.length; index++) {
      const byte = this.#held[index] ?? 0;
      if (FILLER[byte]) {
        if (++this.#gap > MAX_GAP_BYTES) this.#search.reset();
        if (byte === NEWLINE && this.#search.pending < MIN_FRAGMENT_BYTES) settled = index + 1;
        continue;
      }
      this.#gap = 0;
      this.#positions[this.#searched++ % this.#positions.length] = this.#heldFrom + index;
      const matched = this.#search.step(byte);
      if (matched > 0) hidden.fill(1, Math.max(settled, this.#startOfLast(matched)), index + 1);
    }
    const { pending } = this.#search;
    return this.#release(pending === 0 ? hidden.length : Math.max(settled, this.#startOfLast(pending)));
  }

  end(): Uint8Array {
    return this.#release(this.#held.length);
  }

  #startOfLast(count: number): number {
    return (this.#positions[(this.#searched - count) % this.#positions.length] ?? 0) - this.#heldFrom;
  }

  /** Passes on the first bytes held, with one mark for each run of hidden ones. */
  #release(count: number): Uint8Array {
    const hidden = this.#hidden.subarray(0, count);
    const parts: Uint8Array[] = [];
    for (let start = 0; start < count; ) {
      const isHidden = hidden[start] === 1;
      const change = hidden.indexOf(isHidden ? 0 : 1, start);
      const end = change < 0 ? count : change;
      if (!isHidden) parts.push(this.#held.subarray(start, end));
      else if (!this.#endedHidden) parts.push(MARK);
      this.#endedHidden = isHidden;
      start = end;
    }
    this.#held = this.#held.subarray(count);
    this.#hidden = this.#hidden.subarray(count);
    this.#heldFrom += count;
    return Buffer.concat(parts);
  }
}
