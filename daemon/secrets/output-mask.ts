/**
 * Masks hidden values in a job's output. What it holds back, and for how long, never depends on a partial match, so
 * nobody can guess a value a letter at a time.
 */
import { Problem } from "../../common/problem.ts";
import { inMiB, MAX_VALUES_BYTES } from "./hidden-content.ts";
import type { ValueLists } from "./hidden-values.ts";
import { MARK } from "./masker.ts";
import { OutputQueue } from "./output-queue.ts";
import { isRows } from "./row-prints.ts";
import { RING_BYTES, SAMPLE_EVERY_BYTES, ValueSearch } from "./value-search.ts";

const MAX_REMEMBERED_SEARCHES = 4;
/** After a `look`, the next one waits for as long as that one took, up to this limit. */
const MAX_REST_MS = 2000;
/** After a `glance`, the next one waits this many times as long as that one took. */
const GLANCE_RATIO = 100;
/**
 * A silent job may read a value now and print it after the file has changed. So its hidden files are checked while it
 * is silent too, but less often.
 */
const SILENT = { glanceMs: 200, lookMs: 1000, maxMs: 60_000, ratio: 100 };
const ESCAPE = 0x1b;
const NEWLINE = 0x0a;
const RETURN = 0x0d;
const MAX_COLOUR_BYTES = 48;
/** A ring buffer of the positions of the latest bytes of text. */
const positions = new Int32Array(RING_BYTES);
/** With this much output waiting, a look begins at once. */
const FLOOD_BYTES = 2 ** 20;
/** How much is masked on each side of a sample. It reaches past the next sample, which may have been unusable. */
const AROUND_SAMPLE_BYTES = 2 * SAMPLE_EVERY_BYTES;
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
 * Masks the values in `bytes`, and returns the same buffer if there are none. It ignores the colour codes that grep
 * puts inside a value, and the zero bytes of UTF-16. A line break at either end of a value is kept, and also matches
 * the start or the end of `bytes`.
 */
export function masked(bytes: Buffer, one: ValueSearch, other?: ValueSearch): Buffer {
  const [search, second] = (other ? [one, other] : [one]).filter(({ isEmpty }) => !isEmpty);
  if (!search) return bytes;
  const spans: [start: number, end: number][] = [];
  const step = (byte: number) => Math.max(search.step(byte), second ? second.step(byte) : 0);
  search.reset();
  second?.reset();
  step(NEWLINE);
  positions[0] = -1;
  for (let at = 0, count = 1; at <= bytes.length; at++) {
    const byte = bytes[at] ?? NEWLINE;
    const colour = byte === ESCAPE ? colourAt(bytes, at) : 0;
    if (colour > 0) at += colour - 1;
    if (colour > 0 || byte === 0) continue;
    positions[count++ % positions.length] = at;
    const length = step(byte === RETURN ? NEWLINE : byte);
    if (length === 0) continue;
    let start = positions[(count - length) % positions.length] ?? 0;
    if (start < 0 || isLineBreak(bytes[start])) start++;
    let end = isLineBreak(byte) ? at : at + 1;
    if (search.sawSample || second?.sawSample) {
      [start, end] = [Math.max(0, start - AROUND_SAMPLE_BYTES), Math.min(bytes.length, end + AROUND_SAMPLE_BYTES)];
      for (const each of [search, second ?? search]) each.sawSample = false;
    }
    for (let last = spans.at(-1); last && last[1] >= start; last = spans.at(-1)) {
      [start, end] = [Math.min(start, last[0]), Math.max(end, last[1])];
      spans.pop();
    }
    spans.push([start, end]);
  }
  if (spans.length === 0) return bytes;
  const parts = spans.flatMap(([start], index) => [bytes.subarray(spans[index - 1]?.[1] ?? 0, start), MARK]);
  return Buffer.concat([...parts, bytes.subarray(spans.at(-1)?.[1])]);
}

let searches: { lists: ValueLists; search: ValueSearch }[] = [];

/** Most jobs have the same values as the one before, and share its search. */
export function searchFor(lists: ValueLists): ValueSearch {
  const isSame = (other: ValueLists) => other.length === lists.length && other.every((list, at) => list === lists[at]);
  const entry = searches.find((each) => isSame(each.lists)) ?? { lists, search: new ValueSearch(lists.flat()) };
  searches = [entry, ...searches.filter((each) => each !== entry)].slice(0, MAX_REMEMBERED_SEARCHES);
  return entry.search;
}

interface Masking {
  /** The values as the job starts. */
  values: ValueLists;
  /**
   * Searches for the values again, because the owner may have saved a file since. If it throws a Problem, the rest of
   * the output is withheld.
   */
  look(ended: AbortSignal): Promise<ValueLists>;
  /** Quickly rereads the files that are already known. A file may be saved twice before a full `look` ends. */
  glance?(): ValueLists;
  /** How long output waits before a `look`. If the job ends meanwhile, its final `look` is enough. */
  delayMs: number;
  /** How long an unfinished line waits for its end. */
  patienceMs: number;
  emit(bytes: Uint8Array): void;
}

export class OutputMask {
  hasMasked = false;
  /** Why the rest of the output is withheld, if it is. */
  withheldFor: string | undefined;
  readonly #masking: Masking;
  readonly #knownLists: WeakSet<string[]>;
  #search: ValueSearch | undefined;
  /** The values that were found after the job's start. */
  readonly #later: { values: string[]; rows: string[]; bytes: number; search?: ValueSearch } = {
    values: [],
    rows: [],
    bytes: 0,
  };
  readonly #waiting = new OutputQueue();
  #unfinished: Buffer = Buffer.alloc(0);
  /**
   * The unfinished line's length at the time `since`. If the line keeps growing, that much is passed on once it has
   * waited long enough.
   */
  #aging = { bytes: 0, since: 0 };
  readonly #ended = new AbortController();
  #timer: NodeJS.Timeout | undefined;
  #looking: Promise<void> | undefined;
  #nextLookAt = 0;
  #nextGlanceAt: number;
  #nextSilentLookAt = performance.now() + SILENT.lookMs;
  readonly #silentTimer = setInterval(() => this.#lookIfSilent(), SILENT.glanceMs).unref();
  /** Cuts short the wait before a look. */
  #hurry = () => {};

  constructor(masking: Masking) {
    this.#masking = masking;
    this.#knownLists = new WeakSet(masking.values);
    this.#nextGlanceAt = performance.now() + masking.delayMs;
  }

  push(bytes: Uint8Array): void {
    if (this.withheldFor) return;
    clearTimeout(this.#timer);
    this.#waiting.push(bytes);
    if (this.#waiting.bytes > FLOOD_BYTES) this.#hurry();
    if (this.#looking) this.#glance();
    this.#looking ??= this.#lookAndRelease();
  }

  async end(): Promise<void> {
    clearInterval(this.#silentTimer);
    this.#ended.abort();
    this.#hurry();
    await this.#looking;
    this.#flush();
  }

  /** Output is passed on only after a look that began after it was printed. */
  async #lookAndRelease(): Promise<void> {
    do {
      const { signal } = this.#ended;
      const waitMs = Math.max(this.#nextLookAt - performance.now(), this.#masking.delayMs);
      if (waitMs > 0 && !signal.aborted && this.#waiting.bytes <= FLOOD_BYTES) await this.#pause(waitMs);
      const [printed, began] = [this.#waiting.take(), performance.now()];
      try {
        this.#learn(await this.#masking.look(signal));
      } catch (error) {
        this.#withholdFor(error);
      }
      if (!this.withheldFor && printed.length > 0) this.#release(printed);
      const [now, tookMs] = [performance.now(), performance.now() - began];
      this.#nextSilentLookAt = now + Math.min(Math.max(SILENT.lookMs, SILENT.ratio * tookMs), SILENT.maxMs);
      this.#nextLookAt = now + Math.min(tookMs, MAX_REST_MS);
    } while (this.#waiting.bytes > 0);
    this.#looking = undefined;
    clearTimeout(this.#timer);
    if (this.#unfinished.length > 0) this.#timer = setTimeout(() => this.#flush(), this.#masking.patienceMs);
  }

  #lookIfSilent(): void {
    if (this.withheldFor) return;
    this.#glance();
    if (performance.now() > this.#nextSilentLookAt) this.#looking ??= this.#lookAndRelease();
  }

  #pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.#hurry = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  #glance(): void {
    const began = performance.now();
    if (began < this.#nextGlanceAt) return;
    try {
      this.#learn(this.#masking.glance?.() ?? []);
    } catch (error) {
      this.#withholdFor(error);
    }
    this.#nextGlanceAt = began + GLANCE_RATIO * (performance.now() - began);
  }

  #learn(lists: ValueLists): void {
    const later = this.#later;
    const found = lists.filter((list) => !this.#knownLists.has(list));
    for (const list of found) this.#knownLists.add(list);
    const values = found.flat();
    const added = values.filter(
      (value) => !isRows(value) && !this.#firstSearch.has(value) && !later.search?.has(value),
    );
    const rows = values.filter(isRows);
    if (added.length + rows.length === 0) return;
    later.bytes += added.reduce((total, { length }) => total + length, 0);
    if (later.bytes > MAX_VALUES_BYTES)
      throw new Problem(`Hidden files gained over ${inMiB(MAX_VALUES_BYTES)} of values while this job ran.`);
    later.values = later.values.concat(added);
    // A large file that keeps growing gives all its rows again each time, so the oldest rows are dropped.
    let room = MAX_VALUES_BYTES;
    const fits = ({ length }: string) => {
      room -= length;
      return room >= 0;
    };
    later.rows = [...rows, ...later.rows.filter(fits)];
    later.search = new ValueSearch([...later.values, ...later.rows]);
  }

  #withholdFor(error: unknown): void {
    // After any other error, carry on with the values that are already known.
    if (!(error instanceof Problem)) return;
    this.withheldFor ??= error.message;
    this.#waiting.take();
    this.#unfinished = Buffer.alloc(0);
  }

  get #firstSearch(): ValueSearch {
    this.#search ??= searchFor(this.#masking.values);
    return this.#search;
  }

  get #hasValues(): boolean {
    return this.#masking.values.length > 0 || this.#later.search !== undefined;
  }

  #release(chunks: Uint8Array[]): void {
    const plain = Buffer.concat([this.#unfinished, ...chunks]);
    const lineEnd = Math.max(plain.lastIndexOf("\n"), plain.lastIndexOf("\r")) + 1;
    const finished = this.#hasValues ? lineEnd : plain.length;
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
    if (plain.length === 0 || !this.#hasValues) return plain;
    const bytes = masked(plain, this.#firstSearch, this.#later.search);
    this.hasMasked ||= bytes !== plain;
    return bytes;
  }
}
