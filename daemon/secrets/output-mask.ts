/**
 * Masks hidden values in a job's output. What it holds back, and for how long, never depends on a partial match, so
 * nobody can guess a value a letter at a time.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { MARK } from "./masker.ts";
import { PatternSearch } from "./pattern-search.ts";

const MAX_VALUES = 50_000;
/** Output waits for a look at the hidden files, unless this much of it has piled up. */
const MAX_WAITING_BYTES = 8 * 2 ** 20;
/** An unfinished line may end in the first part of a value. */
const MAX_UNFINISHED_BYTES = 8192;

export const MASKED_NOTE =
  `${MARK} stands for a value from a hidden file or from git's settings. If the work needs it, ask the machine's owner ` +
  "to run `farhand-daemon secret import`. Never ask for the value itself.";

/** Gives `bytes` itself if it has none of the values. */
export function masked(bytes: Buffer, search: PatternSearch): Buffer {
  const spans: [start: number, end: number][] = [];
  search.reset();
  for (let at = 0; at < bytes.length; at++) {
    const length = search.step(bytes[at] ?? 0);
    if (length === 0) continue;
    let start = at + 1 - length;
    while ((spans.at(-1)?.[1] ?? -1) >= start) start = Math.min(start, spans.pop()?.[0] ?? start);
    spans.push([start, at + 1]);
  }
  if (spans.length === 0) return bytes;
  const parts = spans.flatMap(([start], index) => [bytes.subarray(spans[index - 1]?.[1] ?? 0, start), MARK]);
  return Buffer.concat([...parts, bytes.subarray(spans.at(-1)?.[1])]);
}

export const searchFor = (values: Iterable<string>) =>
  new PatternSearch([...values].slice(0, MAX_VALUES).map((value) => Buffer.from(value)));

interface Masking {
  /** The values as the job starts. */
  values: string[];
  /** Looks for them again, because the owner may have saved a file since. */
  look(): Promise<string[]>;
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
    this.#nextLookAt = 0;
    await this.#looking;
    this.#flush();
  }

  /** Output is passed on only after a look that began after it was printed. */
  async #lookAndRelease(): Promise<void> {
    do {
      if (this.#nextLookAt > performance.now()) await sleep(this.#nextLookAt - performance.now());
      const [printed, began] = [[...this.#waiting], performance.now()];
      // If the look fails, the values that are known must do.
      const found = await this.#masking.look().catch(() => []);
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
    if (this.#unfinished.length <= 2 * MAX_UNFINISHED_BYTES) return;
    const long = this.#masked(this.#unfinished);
    this.#masking.emit(long.subarray(0, -MAX_UNFINISHED_BYTES));
    this.#unfinished = long.subarray(-MAX_UNFINISHED_BYTES);
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#masking.emit(this.#masked(this.#unfinished));
    this.#unfinished = Buffer.alloc(0);
  }

  #masked(plain: Buffer): Buffer {
    if (this.#values.size === 0) return plain;
    this.#search ??= searchFor(this.#values);
    const bytes = masked(plain, this.#search);
    this.hasMasked ||= bytes !== plain;
    return bytes;
  }
}
