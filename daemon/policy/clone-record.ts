/**
 * What the keeper recorded about the owner's checkout when it last prepared a clone of it. The clone's jobs don't
 * search the checkout, but its hidden values must still be masked for them. No job can read or write this record, and
 * it holds only paths.
 */
import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";

export interface CloneRecord {
  original: string;
  /** The clone has nothing that the owner built. */
  committedOnly: boolean;
  hiddenFiles: string[];
  repositories: string[];
}

/** `state` is the daemon's folder, and `own` the scope's. */
const fileOf = (state: string, own: string) => join(state, "clones", `${basename(own)}.json`);

export function cloneRecordOf(state: string, own: string): CloneRecord | undefined {
  const file = fileOf(state, own);
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
}

export function recordClone(state: string, own: string, record: CloneRecord): void {
  mkdirSync(dirname(fileOf(state, own)), { recursive: true, mode: 0o700 });
  writePrivateFile(fileOf(state, own), JSON.stringify(record));
}

export const forgetClone = (state: string, own: string) => rmSync(fileOf(state, own), { force: true });
