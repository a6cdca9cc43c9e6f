/**
 * A job's output on disk: numbered segments of one size, of which the first and the last few are kept.
 * A segment only ever grows or disappears, so the daemon reads while a keeper writes, with no lock between them.
 */
import { closeSync, mkdirSync, openSync, readdirSync, readSync, rmSync, statSync, writeSync } from "node:fs";
import { join } from "node:path";
import { codeOf, messageOf } from "../../common/problem.ts";

const SEGMENT_BYTES = 8 * 1024 * 1024;
const HEAD_SEGMENTS = 3;
const TAIL_SEGMENTS = 4;
export const MAX_SPOOL_BYTES = (HEAD_SEGMENTS + TAIL_SEGMENTS) * SEGMENT_BYTES;

/** The id is in hex, because some file systems ignore case and Windows reserves names such as "nul". */
const folderOf = (spool: string, jobId: string) => join(spool, Buffer.from(jobId).toString("hex"));

export class SpoolWriter {
  /** Bytes stored, including those dropped from the middle since. */
  size = 0;
  #failure: { cause: string; bytesLost: number } | undefined;
  #file: number | undefined;
  readonly #folder: string;

  constructor(spool: string, jobId: string) {
    this.#folder = folderOf(spool, jobId);
  }

  /** Never throws: after a failure, such as a full disk, the rest is counted and discarded. */
  write(data: Uint8Array): void {
    let done = 0;
    try {
      while (!this.#failure && done < data.length) {
        const room = SEGMENT_BYTES - (this.size % SEGMENT_BYTES);
        this.#file ??= this.#openSegment(this.size / SEGMENT_BYTES);
        const written = writeSync(this.#file, data, done, Math.min(room, data.length - done));
        done += written;
        this.size += written;
        if (written === room) this.close();
      }
    } catch (error) {
      this.#failure = { cause: messageOf(error), bytesLost: 0 };
    }
    if (this.#failure) this.#failure.bytesLost += data.length - done;
  }

  /** A warning for the job's reader if some output couldn't be stored. */
  get warning(): string | undefined {
    const failure = this.#failure;
    return failure && `The last ${failure.bytesLost} bytes of output couldn't be stored (${failure.cause}).`;
  }

  close(): void {
    const file = this.#file;
    this.#file = undefined;
    try {
      if (file !== undefined) closeSync(file);
    } catch (error) {
      this.#failure ??= { cause: messageOf(error), bytesLost: 0 };
    }
  }

  #openSegment(index: number): number {
    if (index === 0) mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    const expired = index - TAIL_SEGMENTS;
    if (expired >= HEAD_SEGMENTS) rmSync(join(this.#folder, String(expired)), { force: true });
    return openSync(join(this.#folder, String(index)), "w", 0o600);
  }
}

export interface SpoolPiece {
  /** Later than the requested offset if that part of the output was dropped. */
  offset: number;
  data: Uint8Array;
}

/** The spool as it stood when this reader was made. */
export class SpoolReader {
  readonly size: number;
  readonly #folder: string;
  readonly #segments: number[];

  constructor(spool: string, jobId: string) {
    this.#folder = folderOf(spool, jobId);
    const names = unlessMissing(() => readdirSync(this.#folder)) ?? [];
    this.#segments = names
      .map(Number)
      .filter(Number.isInteger)
      .sort((a, b) => a - b);
    const last = this.#segments.at(-1) ?? 0;
    this.size = last * SEGMENT_BYTES + (statSync(this.#pathOf(last), { throwIfNoEntry: false })?.size ?? 0);
  }

  /** Up to `length` consecutive bytes, from `offset` or the first kept byte after it. */
  read(offset: number, length: number, into?: Buffer): SpoolPiece {
    const first = this.#segments.find((index) => (index + 1) * SEGMENT_BYTES > offset);
    const start = Math.max(offset, (first ?? 0) * SEGMENT_BYTES);
    const size = Math.max(0, Math.min(length, this.size - start));
    const data = into?.subarray(0, size) ?? Buffer.allocUnsafe(size);
    let filled = 0;
    while (filled < data.length) {
      const count = this.#readAt(start + filled, data.subarray(filled));
      if (count === 0) break;
      filled += count;
    }
    return { offset: start, data: data.subarray(0, filled) };
  }

  #readAt(position: number, into: Uint8Array): number {
    const file = unlessMissing(() => openSync(this.#pathOf(Math.floor(position / SEGMENT_BYTES)), "r"));
    if (file === undefined) return 0;
    try {
      return readSync(file, into, 0, into.length, position % SEGMENT_BYTES);
    } finally {
      closeSync(file);
    }
  }

  #pathOf(index: number): string {
    return join(this.#folder, String(index));
  }
}

export function removeSpool(spool: string, jobId: string): void {
  rmSync(folderOf(spool, jobId), { recursive: true, force: true });
}

/** The id of every job that has output on disk. */
export function spooledIds(spool: string): string[] {
  return readdirSync(spool).flatMap((name) => Buffer.from(name, "hex").toString() || []);
}

function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}
