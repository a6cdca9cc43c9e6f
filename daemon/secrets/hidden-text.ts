/** Reads a hidden file as text, and has the limits on how much of such text is masked. */
import { readFileSync, statSync } from "node:fs";
import { decoded } from "../policy/small-file.ts";

/** For one file, or one version of it. */
export const MAX_TEXT_BYTES = 8 * 2 ** 20;
/** For all the files around a job, and again for each history. */
export const MAX_VALUES_BYTES = 16 * 2 ** 20;

export const inMiB = (bytes: number) => `${bytes / 2 ** 20} MiB`;

/** Empty for a binary file. */
export function textIn(bytes: Buffer): string {
  return decoded(bytes.subarray(0, 8000)).includes("\0") ? "" : decoded(bytes);
}

/** Empty for a file over the limit. That is a data set, and to refuse jobs for it would keep the owner from hiding it. */
export function hiddenTextOf(path: string): string {
  try {
    return statSync(path).size <= MAX_TEXT_BYTES ? textIn(readFileSync(path)) : "";
  } catch {
    // It has just gone, or no job can read it either.
    return "";
  }
}
