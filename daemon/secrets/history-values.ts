/** Reads the values out of the committed versions of hidden files. */
import { setImmediate as nextTurn } from "node:timers/promises";
import { Problem } from "../../common/problem.ts";
import { inMiB, MAX_TEXT_BYTES, MAX_VALUES_BYTES, textIn } from "./hidden-text.ts";
import { askGit, type GitPlace, startGit } from "./history-git.ts";
import type { Version } from "./history-search.ts";

const BATCH = { versions: 1000, bytes: 2 ** 20 };
/** Every keeper reads them again, because no value is kept on disk. */
const MAX_READ_BYTES = 256 * 2 ** 20;

export type ValuesIn = (name: string, text: string) => string[];

interface Blob {
  heading: string;
  id: string;
  size: number;
}

/**
 * Gives every value, or throws a Problem if a limit is passed. It notes which versions have none, so that those are read
 * only once. `isLacking`: a partial clone may yet fetch some.
 */
export async function readVersions(place: GitPlace, versions: Record<string, Version>, valuesIn: ValuesIn) {
  const ids = Object.keys(versions).filter((id) => !versions[id]?.hasNoValues);
  const listed = (await askGit(place, ["cat-file", "--batch-check"], ids)).toString();
  const blobs = [...listed.matchAll(/^(\w+) blob (\d+)$/gm)].map(
    ([heading, id = "", size]): Blob => ({ heading, id, size: Number(size) }),
  );
  for (const { id } of blobs.filter(({ size }) => size > MAX_TEXT_BYTES)) {
    const version = versions[id];
    if (version && (await isBinary(place, id))) version.hasNoValues = true;
    else throw new Problem(`a version of ${JSON.stringify(version?.name)} is over ${inMiB(MAX_TEXT_BYTES)}`);
  }
  const values = new Set<string>();
  let [valuesBytes, readBytes] = [0, 0];
  for (const batch of batchesOf(blobs.filter(({ size }) => size <= MAX_TEXT_BYTES))) {
    const wanted = batch.map(({ id }) => id);
    const contents = await askGit(place, ["cat-file", "--batch"], wanted);
    let from = 0;
    for (const { heading, id, size } of batch) {
      const [version, at] = [versions[id], contents.indexOf(`${heading}\n`, from)];
      // It is damaged, so no job can read it either.
      if (!version || at < 0) continue;
      from = at + heading.length + 1 + size;
      const found = valuesIn(version.name, textIn(contents.subarray(from - size, from)));
      if (found.length === 0) version.hasNoValues = true;
      else readBytes += size;
      for (const value of found.filter((value) => !values.has(value))) {
        values.add(value);
        valuesBytes += value.length;
      }
      if (valuesBytes > MAX_VALUES_BYTES) throw new Problem(`they hold over ${inMiB(MAX_VALUES_BYTES)} of values`);
      if (readBytes > MAX_READ_BYTES) throw new Problem(`their versions come to over ${inMiB(MAX_READ_BYTES)}`);
      await nextTurn();
    }
  }
  return { values: [...values], isLacking: listed.includes(" missing\n") };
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

/** Reads only its beginning. */
async function isBinary(place: GitPlace, id: string): Promise<boolean> {
  const git = startGit(place, ["cat-file", "blob", id]);
  try {
    for await (const first of git.output) return textIn(first) === "";
    return false;
  } finally {
    git.stop();
  }
}
