/** The service's own log, the same on every system: two files of a mebibyte each. */
import { appendFileSync, existsSync, readFileSync, renameSync, statSync } from "node:fs";

const MAX_BYTES = 1024 * 1024;

const older = (path: string) => `${path}.1`;

export function appendToLog(path: string, line: string): void {
  try {
    if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) >= MAX_BYTES) renameSync(path, older(path));
    appendFileSync(path, `${line}\n`, { mode: 0o600 });
  } catch {
    // A full disk must not end the daemon, and there is nowhere else to report it.
  }
}

export function lastLogLines(path: string, count: number): string[] {
  const files = [older(path), path].filter((file) => existsSync(file));
  return files.flatMap((file) => readFileSync(file, "utf8").split("\n").slice(0, -1)).slice(-count);
}
