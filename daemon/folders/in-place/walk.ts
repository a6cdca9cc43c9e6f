import { readdirSync, type Stats } from "node:fs";
import { codeOf } from "../../../common/problem.ts";
import { removeSync } from "../../processes/remove.ts";
import { type Name, parentOf, pathOf, statOf } from "../file-names.ts";

export interface Entry {
  name: Name;
  stats: Stats;
}

export const childOf = (folder: Name, child: Name): Name => (folder ? `${folder}/${child}` : child);
export const lastPartOf = (name: Name): Name => name.slice(name.lastIndexOf("/") + 1);
export const isWithin = (name: Name, folder: Name) => folder === "" || `${name}/`.startsWith(`${folder}/`);

/** The parent folders of a name, outermost first, without the top folder. */
export const foldersAbove = (name: Name): Name[] =>
  parentOf(name) ? [...foldersAbove(parentOf(name)), parentOf(name)] : [];

/** The files, links and folders directly in a folder. Undefined if it can't be listed or entered. */
export function entriesIn(top: string, folder: Name): Entry[] | undefined {
  try {
    return readdirSync(pathOf(top, folder), "latin1").flatMap((child) => entryAt(top, childOf(folder, child)) ?? []);
  } catch (error) {
    return codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR" ? [] : undefined;
  }
}

export function entryAt(top: string, name: Name): Entry | undefined {
  const stats = statOf(top, name);
  return stats && (stats.isFile() || stats.isDirectory() || stats.isSymbolicLink()) ? { name, stats } : undefined;
}

/** Yields an entry and everything under it, each folder before its contents. It follows no links. */
export function* treeOf(top: string, entry: Entry): Generator<Entry> {
  yield entry;
  if (entry.stats.isDirectory()) for (const inner of entriesIn(top, entry.name) ?? []) yield* treeOf(top, inner);
}

/** Removes whatever would block writing a file with this name. Use it only on Farhand's own trees. */
export function makeWay(tree: string, name: Name): void {
  for (const folder of foldersAbove(name)) {
    if (statOf(tree, folder)?.isDirectory() === false) removeSync(pathOf(tree, folder));
  }
  removeSync(pathOf(tree, name), { recursive: true, force: true });
}
