/** Decides whether the owner or a job made a new autorun file. It is the owner's only if the job can't have made it. */
import { lstatSync, readdirSync, type Stats } from "node:fs";
import { basename, join } from "node:path";
import { onDisk } from "../policy/raw-path.ts";
import type { JobActivity } from "./job-activity.ts";

const MAX_ENTRIES = 200;
const MAX_EMPTY = 10_000;
/** An editor saves under another name, and renames the file within this time. */
const SAVE_MS = 1000;
/** A file with fewer blocks has no data, or keeps it in its inode. Writing such a file shows in no I/O counter. */
const MIN_COUNTED_BLOCKS = 2;
/** These commands create no file, provided that the line has no redirection and no substitution. */
const MAKES_NO_FILE =
  /^\s*((do|then|else|while|until|if|!)\s+)*((sleep|echo|cat|tail|ls|cd|true|\[|:|done|fi)(\s|$)|$)/;
const MOVES_FILES = /\b(mv|ln|cp|install|rename\w*|link\w*)\b/;

type Entry = [path: string, stats: Stats];

/** "unknown" means that the file is still empty, and so harmless. Its author can be judged once it has content. */
export type Author = "owner" | "job" | "unknown";

export class AutorunAuthors {
  readonly #line: string;
  readonly #activity: JobActivity;
  /** When each empty file was last seen to be empty. */
  readonly #emptyAt = new Map<string, number>();

  constructor(line: string, activity: JobActivity) {
    this.#line = line;
    this.#activity = activity;
  }

  /** Returns "job" whenever the job may have made the file. */
  of(path: string): Author {
    if (makesNoFile(this.#line)) return "owner";
    try {
      const [now, entries] = [Date.now(), entriesAt(path)];
      const [[, top], ...inside] = entries;
      // Creating, renaming and linking all set ctime. So does adding an entry to a folder.
      if (this.#activity.sleptAt(top.ctimeMs)) return "owner";

      const isMovedByLine = this.#line.includes(basename(path)) && MOVES_FILES.test(this.#line);
      const mayHaveMoved = top.ctimeMs > top.mtimeMs + SAVE_MS || isMovedByLine;
      if (!mayHaveMoved && entries.some((entry) => this.#isWrittenByOther(entry))) return "owner";

      if (inside.length >= MAX_ENTRIES || !entries.every(isEmpty)) return "job";
      if (this.#emptyAt.size >= MAX_EMPTY) this.#emptyAt.clear();
      for (const [, stats] of entries) this.#emptyAt.set(identityOf(stats), now);
      return "unknown";
    } catch {
      // It has just gone, or the job has made it unreadable.
      return "job";
    }
  }

  #isWrittenByOther([path, stats]: Entry): boolean {
    if (!stats.isFile() || stats.nlink > 1 || stats.size === 0 || stats.blocks < MIN_COUNTED_BLOCKS) return false;
    const from = this.#emptyAt.get(identityOf(stats)) ?? stats.birthtimeMs;
    return this.#activity.wroteLessThan(stats.size, path, from, stats.ctimeMs);
  }
}

/** A file with a second hard link doesn't count as empty, because it could be filled through that link later. */
const isEmpty = ([, stats]: Entry) => stats.isDirectory() || (stats.isFile() && stats.size === 0 && stats.nlink === 1);

const identityOf = ({ ino, birthtimeMs }: Stats) => `${ino} ${birthtimeMs}`;

function makesNoFile(line: string): boolean {
  return !/[>`(]/.test(line) && line.split(/[;&|\n]/).every((command) => MAKES_NO_FILE.test(command));
}

/** The path itself comes first. Links aren't followed. */
function entriesAt(top: string): [Entry, ...Entry[]] {
  const entryAt = (path: string): Entry => [path, lstatSync(onDisk(path))];
  const entries: [Entry, ...Entry[]] = [entryAt(top)];
  // The loop also visits the entries that it adds.
  for (const [path, stats] of entries) {
    const names = stats.isDirectory() ? readdirSync(onDisk(path)) : [];
    entries.push(...names.slice(0, MAX_ENTRIES + 1 - entries.length).map((name) => entryAt(join(path, name))));
  }
  return entries;
}
