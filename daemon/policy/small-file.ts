import { readFileSync, statSync } from "node:fs";

export const MAX_FILE_BYTES = 256 * 1024;

/** PowerShell and Notepad save UTF-16, with a byte order mark. */
export function decoded(bytes: Buffer): string {
  const mark = bytes.toString("hex", 0, 2);
  if (mark !== "fffe" && mark !== "feff") return bytes.toString();
  const units = Buffer.from(bytes.subarray(2, bytes.length - (bytes.length % 2)));
  return (mark === "feff" ? units.swap16() : units).toString("utf16le");
}

/** Reads one of the owner's settings files. Returns "" if it is missing, too large, or a pipe that would block. */
export function textOf(path: string | Buffer): string {
  try {
    const stats = statSync(path);
    return stats.isFile() && stats.size <= MAX_FILE_BYTES ? decoded(readFileSync(path)) : "";
  } catch {
    // Most of the files looked for don't exist.
    return "";
  }
}
