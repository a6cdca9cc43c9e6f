/**
 * Masks hidden values in a job's output. What it holds back, and for how long, never depends on a partial match, so
 * nobody can guess a value a letter at a time.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { MARK } from "./masker.ts";
import { PatternSearch } from "./pattern-search.ts";

const MAX_VALUES_BYTES = 2 * 2 ** 20;
const ESCAPE = 0x1b;
const NEWLINE = 0x0a;
const RETURN = 0x0d;
const MAX_COLOUR_BYTES = 48;
/** Where the latest bytes of text were. It is longer than any value. */
const positions = new Int32Array(2 ** 15);
/** Output waits for a look at the hidden files, unless this much of it has piled up. */
const MAX_WAITING_BYTES = 8 * 2 ** 20;
/** An unfinished line may end in the first part of a value. */
const MAX_UNFINISHED_BYTES = 8192;

export const MASKED_NOTE =
  `${MARK} stands for a value from a hidden file or from git's settings. If the work needs it, ask the machine's owner ` +
  "to run `farhand-daemon secret import`. Never ask for the value itself.";

const isLineBreak = (byte?: number) => byte === NEWLINE || byte === RETURN;

/** The length of the colour code at `at`, or zero. */
function colourAt(bytes: Buffer, at: number): number {
  return /^.\[[\d;:]*[mK]/.exec(bytes.toString("latin1", at, at + MAX_COLOUR_BYTES))?.[0].length ?? 0;
}

/**
 * Gives `bytes` itself if it has none of the values. It sees through the colours that grep puts inside a value, and the
 * zero bytes of UTF-16. A line break at either end of a value stays, and also matches the start or the end of `bytes`.
 */
export function masked(bytes: Buffer, search: PatternSearch): Buffer {
  const spans: [start: number, end: number][] = [];
  search.reset();
  search.step(NEWLINE);
  positions[0] = -1;
  for (let at = 0, count = 1; at <= bytes.length; at++) {
    const byte = bytes[at] ?? NEWLINE;
    const colour = byte === ESCAPE ? colourAt(bytes, at) : 0;
    if (colour > 0) at += colour - 1;
    if (colour > 0 || byte === 0) continue;
    positions[count++ % positions.length] = at;
    const length = search.step(byte === RETURN ? NEWLINE : byte);
    if (length === 0) continue;
    let start = positions[(count - length) % positions.length] ?? 0;
    if (start < 0 || isLineBreak(bytes[start])) start++;
    while ((spans.at(-1)?.[1] ?? -1) >= start) start = Math.min(start, spans.pop()?.[0] ?? start);
    spans.push([start, isLineBreak(byte) ? at : at + 1]);
  }
  if (spans.length === 0) return bytes;
  const parts = spans.flatMap(([start], index) => [bytes.subarray(spans[index - 1]?.[1] ?? 0, start), MARK]);
  return Buffer.concat([...parts, bytes.subarray(spans.at(-1)?.[1])]);
}

export function searchFor(values: Iterable<string>): PatternSearch {
  const patterns: Buffer[] = [];
  let room = MAX_VALUES_BYTES;
  for (const value of new Set(values)) {
    room -= Buffer.byteLength(value);
    if (room < 0) break;
    patterns.push(Buffer.from(value.replaceAll("\r", "\n")));
  }
  return new PatternSearch(patterns);
}

interface Masking {
  /** The values as the job starts. */
  values: string[];
  /** Looks for them again, because the owner may have saved a file since. */
  look(hasEnded: boolean): Promise<string[]>;
  /** How long output waits before a look. If the job ends meanwhile, its one last look will do. */
  delayMs: number;
  /** How long an unfinished line waits for its end. */
  patienceMs: number;
  emit(bytes: Uint8Array): void;
}

export class OutputMask {
  hasMasked = false;
  readonly #masking: Masking;
  readonly #values: Set<string>;
  #search: PatternSearch | undefined;
  #waiting: Uint8Array[] = [];
  #waitingBytes = 0;
  #unfinished: Buffer = Buffer.alloc(0);
  /** How much of the unfinished line was there at some moment. A line that keeps growing is passed on up to there. */
  #aging = { bytes: 0, since: 0 };
  readonly #ended = new AbortController();
  #timer: NodeJS.Timeout | undefined;
  #looking: Promise<void> | undefined;
  #nextLookAt = 0;

  constructor(masking: Masking) {
    this.#masking = masking;
    this.#values = new Set(masking.values);
  }

  push(bytes: Uint8Array): void {
    clearTimeout(this.#timer);
    // The caller reuses its buffer.
    this.#waiting.push(Buffer.from(bytes));
    this.#waitingBytes += bytes.length;
    if (this.#waitingBytes > MAX_WAITING_BYTES) this.#release(this.#waiting);
    this.#looking ??= this.#lookAndRelease();
  }

  async end(): Promise<void> {
    this.#ended.abort();
    await this.#looking;
    this.#flush();
  }

  /** Output is passed on only after a look that began after it was printed. */
  async #lookAndRelease(): Promise<void> {
    do {
      const { signal } = this.#ended;
      const waitMs = Math.max(this.#nextLookAt - performance.now(), this.#masking.delayMs);
      // It rejects when the job ends.
      if (waitMs > 0) await sleep(waitMs, undefined, { signal }).catch(() => {});
      const [printed, began] = [[...this.#waiting], performance.now()];
      // If the look fails, the values that are known must do.
      const found = await this.#masking.look(signal.aborted).catch(() => []);
      for (const value of found.filter((value) => !this.#values.has(value))) {
        this.#values.add(value);
        this.#search = undefined;
      }
      if (this.#waiting[0] === printed[0]) this.#release(printed);
      this.#nextLookAt = 2 * performance.now() - began;
    } while (this.#waiting.length > 0);
    this.#looking = undefined;
    if (this.#unfinished.length > 0) this.#timer = setTimeout(() => this.#flush(), this.#masking.patienceMs);
  }

  /** `chunks` are the first of those that wait. */
  #release(chunks: Uint8Array[]): void {
    this.#waiting = this.#waiting.slice(chunks.length);
    const plain = Buffer.concat([this.#unfinished, ...chunks]);
    this.#waitingBytes -= plain.length - this.#unfinished.length;
    const lineEnd = Math.max(plain.lastIndexOf("\n"), plain.lastIndexOf("\r")) + 1;
    const finished = this.#values.size > 0 ? lineEnd : plain.length;
    this.#masking.emit(this.#masked(plain.subarray(0, finished)));
    this.#unfinished = plain.subarray(finished);
    const now = performance.now();
    const isNewLine = finished > 0 || this.#aging.bytes === 0;
    const isOverdue = !isNewLine && now - this.#aging.since > this.#masking.patienceMs;
    if (isOverdue) this.#keepOnly(this.#unfinished.length - this.#aging.bytes);
    if (this.#unfinished.length > 2 * MAX_UNFINISHED_BYTES) this.#keepOnly(MAX_UNFINISHED_BYTES);
    if (isNewLine || isOverdue || this.#unfinished.length < plain.length)
      this.#aging = { bytes: this.#unfinished.length, since: now };
  }

  /** Passes on all of the unfinished line but its last `bytes`. */
  #keepOnly(bytes: number): void {
    const line = this.#masked(this.#unfinished);
    const cut = Math.max(0, line.length - bytes);
    this.#masking.emit(line.subarray(0, cut));
    this.#unfinished = line.subarray(cut);
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#masking.emit(this.#masked(this.#unfinished));
    this.#unfinished = Buffer.alloc(0);
    this.#aging.bytes = 0;
  }

  #masked(plain: Buffer): Buffer {
    if (this.#values.size === 0) return plain;
    this.#search ??= searchFor(this.#values);
    const bytes = masked(plain, this.#search);
    this.hasMasked ||= bytes !== plain;
    return bytes;
  }
}
