import { readFileSync, statSync } from "node:fs";

const MAX_FILE_BYTES = 256 * 1024;

/** One of the owner's settings files. Empty if it is large, or a pipe that would block. */
export function textOf(path: string | Buffer): string {
  try {
    const stats = statSync(path);
    return stats.isFile() && stats.size <= MAX_FILE_BYTES ? readFileSync(path, "utf8") : "";
  } catch {
    // Most of the files looked for don't exist.
    return "";
  }
}
