/** Reads the values out of the committed versions of hidden files. */
import { setImmediate as nextTurn } from "node:timers/promises";
import { Problem } from "../../common/problem.ts";
import { inMiB, isBinary, MAX_FILE_BYTES, MAX_TEXT_BYTES, MAX_VALUES_BYTES } from "./hidden-content.ts";
import { askGit, type GitPlace, startGit } from "./history-git.ts";
import type { HistoryRecord } from "./history-record.ts";

const BATCH = { versions: 1000, bytes: 2 ** 20 };
/** Every keeper reads the versions again, because no value is kept on disk. */
const MAX_READ_BYTES = 256 * 2 ** 20;

export type ValuesIn = (name: string, content: Buffer) => string[];

interface Blob {
  heading: string;
  id: string;
  size: number;
}

/** Keeps a value even after its version is gone from the repository. */
export class HistoryValues {
  /** The same array for as long as no value is added. */
  list: string[] = [];
  readonly #record: HistoryRecord;
  readonly #values = new Set<string>();
  readonly #read = new Set<string>();
  readonly #bytes = { values: 0, read: 0 };

  constructor(record: HistoryRecord) {
    this.#record = record;
  }

  /** The versions that are still to be read. A partial clone may yet fetch them. */
  get unread(): string[] {
    const { versions, empty } = this.#record;
    return [...versions.keys()].filter((id) => !empty.has(id) && !this.#read.has(id));
  }

  /** Throws a Problem if a limit is passed. */
  async read(place: GitPlace, valuesIn: ValuesIn): Promise<void> {
    const { unread } = this;
    if (unread.length === 0) return;
    const listed = (await askGit(place, ["cat-file", "--batch-check"], unread)).toString();
    const blobs = [...listed.matchAll(/^(\w+) blob (\d+)$/gm)].map(
      ([heading, id = "", size]): Blob => ({ heading, id, size: Number(size) }),
    );
    const empty = blobs.filter(({ size }) => size > MAX_FILE_BYTES).map(({ id }) => id);
    for (const { id } of blobs.filter(({ size }) => size > MAX_TEXT_BYTES)) {
      const name = JSON.stringify(this.#record.versions.get(id));
      if (!isBinary(await beginningOf(place, id)))
        throw new Problem(`a version of ${name} is over ${inMiB(MAX_TEXT_BYTES)}`);
    }
    try {
      for (const batch of batchesOf(blobs.filter(({ size }) => size <= MAX_FILE_BYTES))) {
        const wanted = batch.map(({ id }) => id);
        const contents = await askGit(place, ["cat-file", "--batch"], wanted);
        let from = 0;
        for (const { heading, id, size } of batch) {
          const at = contents.indexOf(`${heading}\n`, from);
          // It is damaged, so no job can read it either.
          if (at < 0) continue;
          from = at + heading.length + 1 + size;
          const found = valuesIn(this.#record.versions.get(id) ?? "", contents.subarray(from - size, from));
          if (found.length === 0) empty.push(id);
          else this.#add(id, size, found);
          await nextTurn();
        }
      }
    } finally {
      if (empty.length > 0) this.#record.add({ empty });
      if (this.#values.size > this.list.length) this.list = [...this.#values];
    }
  }

  #add(id: string, size: number, found: string[]): void {
    const added = found.filter((value) => !this.#values.has(value));
    const values = added.reduce((total, { length }) => total + length, this.#bytes.values);
    const read = this.#bytes.read + size;
    if (values > MAX_VALUES_BYTES) throw new Problem(`they hold over ${inMiB(MAX_VALUES_BYTES)} of values`);
    if (read > MAX_READ_BYTES) throw new Problem(`their versions come to over ${inMiB(MAX_READ_BYTES)}`);
    Object.assign(this.#bytes, { values, read });
    for (const value of added) this.#values.add(value);
    this.#read.add(id);
  }
}

async function beginningOf(place: GitPlace, id: string): Promise<Buffer> {
  const git = startGit(place, ["cat-file", "blob", id]);
  try {
    for await (const first of git.output) return first;
    return Buffer.alloc(0);
  } finally {
    git.stop();
  }
}

function* batchesOf(blobs: Blob[]): Generator<Blob[]> {
  let [start, bytes] = [0, 0];
  for (const [at, { size }] of blobs.entries()) {
    bytes += size;
    if (bytes < BATCH.bytes && at + 1 - start < BATCH.versions && at + 1 < blobs.length) continue;
    yield blobs.slice(start, at + 1);
    [start, bytes] = [at + 1, 0];
  }
}
