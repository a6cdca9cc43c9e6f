/** Decides who made each change, from the commands that were running at the time. */
import type { Stats } from "node:fs";
import { type Name, statOf } from "../file-names.ts";
import { targetTest } from "./command-targets.ts";
import type { Difference } from "./differences.ts";
import { type Author, type FileRecord, inodeIn, isFolderMode, type RunningCommand, stampOf } from "./history.ts";
import { entryAt, foldersAbove, lastPartOf } from "./walk.ts";

/** A command is assumed to change the files that it names within this time. A later change may be the owner's. */
export const PROMPT_MS = 10_000;

/** Returns the new records of the changed files. `running` are the commands that have run since the last scan. */
export function attribute(top: string, differences: Difference[], running: RunningCommand[]): [Name, FileRecord][] {
  if (running.length === 0) return differences.map((difference) => changedBy("owner", difference));
  const made = new Set(differences.flatMap(({ name, stats, known }) => (stats && known.mode === 0 ? [name] : [])));
  const tests = running.map((command) => testFor(command, top, made));
  const authorOf = (difference: Difference): Author => (tests.some((test) => test(difference)) ? "task" : "unsure");

  // A file that has moved keeps its inode. It also keeps any edit that the owner had made to it.
  const moved = new Map<string | undefined, Author | undefined>();
  for (const gone of differences) {
    if (!gone.stats && !isFolderMode(gone.known.mode))
      moved.set(inodeIn(gone.known.stamp), changedBy(authorOf(gone), gone)[1].by);
  }
  return differences.map((difference) => {
    const { stats } = difference;
    const source = stats && !stats.isDirectory() ? moved.get(inodeIn(stampOf(stats))) : undefined;
    // A freed inode can be reused for a new file, so only a file that is older than the commands counts as moved.
    const hasMoved = stats && running.every(({ startedAt }) => stats.birthtimeMs < startedAt);
    return changedBy((hasMoved && source) || authorOf(difference), difference);
  });
}

function testFor(command: RunningCommand, top: string, made: Set<Name>): (difference: Difference) => boolean {
  const [writes, removes, fills] = [targetTest(command.writes), targetTest(command.removes), targetTest(command.fills)];
  const isPrompt = (changedAt: number) => changedAt <= command.startedAt + PROMPT_MS;
  /**
   * Whether one of the command's sources has an original of `name` with the same size. `target` is the copy's
   * destination, and `name` is that path or lies under it.
   */
  const isCopy = (target: Name, name: Name, stats: Stats) =>
    (command.sources ?? []).some((source) => {
      const original = source.replace(/[^/]*[*?][^/]*$/, () => lastPartOf(target)) + name.slice(target.length);
      const found = entryAt(top, original)?.stats;
      return found !== undefined && (!stats.isFile() || found.size === stats.size);
    });
  return ({ name, stats, known }) => {
    const above = foldersAbove(name);
    if (!stats) {
      if ([...above, name].some(removes)) return true;
      const folder = ["", ...above].map((folder) => statOf(top, folder)).findLast(Boolean);
      return command.sweeps && folder !== undefined && isPrompt(folder.ctimeMs);
    }
    if (made.has(name) && writes(name) && command.writes.includes(name)) return true;
    const isFilled = (folder: Name) =>
      stats.isDirectory() ? writes(folder) : fills(folder) && isCopy(folder, name, stats);
    const isInNewFolder = above.some((folder) => made.has(folder) && isFilled(folder));
    // A wildcard stands only for files that were there already, or for their copies.
    const isNamed = writes(name) && (!made.has(name) || isCopy(name, name, stats));
    return isPrompt(stats.ctimeMs) && (isNamed || isInNewFolder || (command.resets && known.mode !== 0));
  };
}

/** Records a change by `author`. A file that both the task and the owner have changed becomes "unsure". */
export function changedBy(author: Author, { name, stats, known }: Difference): [Name, FileRecord] {
  const by = known.by && known.by !== author ? "unsure" : author;
  return [name, { ...known, mode: stats?.mode ?? 0, stamp: stats ? stampOf(stats) : "", by }];
}
