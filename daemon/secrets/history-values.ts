/** Reads the values out of the committed versions of hidden files. */
import { decoded, MAX_FILE_BYTES } from "../policy/small-file.ts";
import { askGit, type GitPlace } from "./history-git.ts";
import type { Version } from "./history-search.ts";

const BATCH_SIZE = 100;
/** Half of what one search for values can hold. */
const MAX_CREDENTIALS_BYTES = 2 ** 20;
/** For the lines that are no credential, such as a hidden table's rows. The search for them is built for each job. */
export const MAX_LINES_BYTES = 128 * 1024;

export interface Values {
  credentials: string[];
  lines: string[];
}

export type ValuesIn = (name: string, text: string) => Values;

/**
 * Gives every credential, and the lines of the smallest versions. It notes in each version whether that has a credential,
 * so that a large hidden data set is read only once. `isLacking`: a partial clone may yet fetch some.
 */
export async function readVersions(place: GitPlace, versions: Record<string, Version>, valuesIn: ValuesIn) {
  const ids = Object.keys(versions);
  const listed = (await askGit(place, ["cat-file", "--batch-check"], ids)).toString();
  const small = [...listed.matchAll(/^(\w+) blob (\d+)$/gm)]
    .map(([heading, id = "", size]) => ({ heading, id, size: Number(size) }))
    .filter(({ size }) => size <= MAX_FILE_BYTES)
    .sort((one, other) => one.size - other.size);
  const [credentials, lines] = [new Texts(), new Texts()];
  for (let first = 0; first < small.length; first += BATCH_SIZE) {
    const isNeeded = (id: string) => lines.bytes < MAX_LINES_BYTES || versions[id]?.hasCredentials !== false;
    const batch = small.slice(first, first + BATCH_SIZE).filter(({ id }) => isNeeded(id));
    if (batch.length === 0) continue;
    const wanted = batch.map(({ id }) => id);
    const contents = await askGit(place, ["cat-file", "--batch"], wanted);
    for (const { heading, id, size } of batch) {
      const [version, start] = [versions[id], contents.indexOf(`${heading}\n`) + heading.length + 1];
      // It is damaged, so no job can read it either.
      if (!version || start === heading.length) continue;
      const values = valuesIn(version.name, decoded(contents.subarray(start, start + size)));
      version.hasCredentials = values.credentials.length > 0;
      credentials.add(values.credentials);
      if (lines.bytes < MAX_LINES_BYTES) lines.add(values.lines);
    }
    if (credentials.bytes > MAX_CREDENTIALS_BYTES) throw new Error("they hold over 1 MiB of credentials");
  }
  const isLacking = listed.includes(" missing\n");
  return { credentials: [...credentials.all], lines: [...lines.all], isLacking };
}

class Texts {
  readonly all = new Set<string>();
  bytes = 0;

  add(texts: string[]): void {
    for (const text of texts) {
      if (!this.all.has(text)) this.bytes += text.length;
      this.all.add(text);
    }
  }
}
