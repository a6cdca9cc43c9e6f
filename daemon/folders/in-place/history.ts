/**
 * What is known of each file in the owner's folder: how the checkpoint has it, how it was last seen, and who changed it.
 * The history is a file of JSON lines, in which a later line overrides an earlier one.
 */
import { closeSync, constants, fsyncSync, openSync, readFileSync, type Stats, writeFileSync } from "node:fs";
import { join } from "node:path";
import { writePrivateFile } from "../../../common/atomic-write.ts";
import { inPlaceFolder } from "../../policy/in-place-bounds.ts";
import type { Name } from "../file-names.ts";
import type { Targets } from "./command-targets.ts";

const MAX_LINES = 200;

export type Author = "task" | "owner" | "unsure";

export interface FileRecord {
  /** Its type and mode in the checkpoint. Zero if the checkpoint doesn't have it. */
  saved: number;
  /** Its type and mode when it was last seen. Zero if it was missing. */
  mode: number;
  /** Differs after every change. */
  stamp: string;
  /** Who has changed it since it was saved. */
  by?: Author | undefined;
  /** The contents of such an entry are never scanned. "private" is a hidden file or git's own folder. */
  kind?: "cache" | "private" | undefined;
  /** The stamps of the last two versions that were copied aside, because they hold or may hold edits of the owner's. */
  copied?: string[] | undefined;
}

export interface RunningCommand extends Targets {
  jobId: string;
  startedAt: number;
}

interface Line {
  files: [Name, FileRecord][];
  running?: RunningCommand[];
}

export interface History {
  files: Map<Name, FileRecord>;
  running: RunningCommand[];
}

export function inPlaceFiles(own: string) {
  const at = (name: string) => join(inPlaceFolder(own), name);
  return {
    history: at("history.jsonl"),
    /** Trees of files: the checkpoint, the task's versions, and the versions that were copied aside. */
    before: at("before"),
    after: at("after"),
    versions: at("versions"),
    /** What sealing stores. */
    changes: at("changes.json"),
    held: at("held.json"),
    list: at("list.txt"),
    patch: at("changes.patch"),
  };
}

export const isFolderMode = (mode: number) => (mode & constants.S_IFMT) === constants.S_IFDIR;
export const isFileMode = (mode: number) => (mode & constants.S_IFMT) === constants.S_IFREG;

/** A string that changes whenever the file does. A folder's times change with its entries, so only its mode counts. */
export const stampOf = (stats: Stats) =>
  stats.isDirectory() ? `${stats.mode}` : `${stats.mode}:${stats.ino}:${stats.size}:${stats.ctimeMs}`;

/** Two stamps are enough to tell whether any copy differs from the file as it ends up. */
export const withCopy = (copied: string[] = [], stamp: string) => [...new Set([...copied, stamp])].slice(-2);
export const changedAtIn = (stamp: string) => Number(stamp.split(":")[3] ?? 0);
export const inodeIn = (stamp: string): string | undefined => stamp.split(":")[1];

/** With `compact`, a long history is rewritten as one line. Only the keeper may ask for that. */
export function readHistory(own: string, { compact = false } = {}): History {
  const file = inPlaceFiles(own).history;
  const lines = readFileSync(file, "utf8").split("\n");
  const history: History = { files: new Map(), running: [] };
  for (const { files, running } of lines.flatMap(parsed)) {
    for (const [name, record] of files) history.files.set(name, record);
    history.running = running ?? history.running;
  }
  if (compact && lines.length > MAX_LINES)
    writePrivateFile(file, JSON.stringify({ files: [...history.files], running: history.running } satisfies Line));
  return history;
}

function parsed(line: string): Line[] {
  try {
    return [JSON.parse(line)];
  } catch {
    // A crash cut this line short. The next scan finds the same changes again.
    return [];
  }
}

export function addToHistory(own: string, line: Line): void {
  const file = openSync(inPlaceFiles(own).history, "a", 0o600);
  try {
    writeFileSync(file, `\n${JSON.stringify(line)}`);
    fsyncSync(file);
  } finally {
    closeSync(file);
  }
}
