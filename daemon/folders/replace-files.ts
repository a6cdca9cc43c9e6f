import { mkdirSync, readFileSync, readlinkSync, rmdirSync, unlinkSync } from "node:fs";
import { renameOver } from "../../common/atomic-write.ts";
import { Problem } from "../../common/problem.ts";
import { copyEntry, fileAt, hasPlainWay, removeFile } from "./copy.ts";
import { asText, type Name, parentOf, pathOf, statOf } from "./file-names.ts";
import { syncFile } from "./portable-files.ts";
import { type FileFinder, finderAmong } from "./spellings.ts";

/** The temporary file's name is fixed, so that the run after a crash finds any leftover. */
const DRAFT = ".farhand-apply.tmp";

/**
 * Whether `name` is the same in both trees: a file with the same bytes and executable bit, the same link, or absent.
 */
export function isSameFile(one: string, other: string, name: Name, find: FileFinder): boolean {
  const [first, second] = [find(one, name), find(other, name)];
  if (!first || !second) return first === second;
  if (first.size !== second.size || first.isFile() !== second.isFile()) return false;
  const contentIn = (top: string) =>
    first.isFile() ? readFileSync(pathOf(top, name)) : readlinkSync(pathOf(top, name), "buffer");
  return (first.mode & 0o100) === (second.mode & 0o100) && contentIn(one).equals(contentIn(other));
}

/**
 * Makes the named files in `top` match the tree `wanted`. Each file is replaced atomically, and only if it still
 * matches the tree `expected`. Temporary files that an earlier run left next to `touched` are removed.
 */
export function replaceFiles(
  top: string,
  names: Name[],
  { expected, wanted }: { expected: string; wanted: string },
  touched: Name[] = [],
): void {
  for (const draft of new Set(touched.map(draftFor))) if (fileAt(top, draft)) unlinkSync(pathOf(top, draft));
  const find = finderAmong([...names, ...touched]);
  const differing = names.filter((name) => !isSameFile(expected, wanted, name, find));
  // Removals come first, because a folder may take a file's place, or the other way round.
  const removalsFirst = [
    ...differing.filter((name) => !find(wanted, name)),
    ...differing.filter((name) => find(wanted, name)),
  ];
  for (const name of removalsFirst) {
    if (!isSameFile(top, expected, name, find)) throw new Problem(`${asText(name)} was changed meanwhile.`);
    const stats = find(wanted, name);
    if (!stats) {
      removeFile(top, name);
      continue;
    }
    if (!hasPlainWay(top, name)) throw new Problem(`${asText(name)} lies beyond a link or a file.`);
    mkdirSync(pathOf(top, parentOf(name)), { recursive: true });
    const draft = pathOf(top, draftFor(name));
    copyEntry(pathOf(wanted, name), draft, stats);
    if (stats.isFile()) syncFile(draft);
    if (statOf(top, name)?.isDirectory()) rmdirSync(pathOf(top, name));
    renameOver(draft, pathOf(top, name));
  }
}

const draftFor = (name: Name) => (parentOf(name) ? `${parentOf(name)}/${DRAFT}` : DRAFT);
