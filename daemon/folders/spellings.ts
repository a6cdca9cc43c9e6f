/**
 * On a case-insensitive disk, as on macOS and Windows, `Foo.ts` still opens after it is renamed to `foo.ts`. Such a
 * rename would look like no change, or like two files. So when a list has both spellings, only the one on the disk
 * counts as existing.
 */
import { readdirSync, type Stats } from "node:fs";
import { fileAt } from "./copy.ts";
import { asText, type Name, namesIn, parentOf, pathOf, statOf } from "./file-names.ts";
import type { Git } from "./git.ts";

export type FileFinder = (top: string, name: Name) => Stats | undefined;

const folded = (name: Name) => asText(name).toLowerCase();

/** Whether the disk has `name` with exactly this case. The name must exist in some case. */
function isSpelledSo(top: string, name: Name): boolean {
  const parent = parentOf(name);
  const last = name.slice(name.lastIndexOf("/") + 1);
  return readdirSync(pathOf(top, parent), "latin1").includes(last) && (!parent || isSpelledSo(top, parent));
}

/** Returns a `fileAt` that doesn't find a name if the disk spells that file as another of `names`. */
export function finderAmong(names: Iterable<Name>): FileFinder {
  const spellings = new Map<string, Name[]>();
  for (const name of new Set(names)) spellings.set(folded(name), [...(spellings.get(folded(name)) ?? []), name]);
  return (top, name) => {
    const stats = fileAt(top, name);
    const others = spellings.get(folded(name))?.filter((other) => other !== name) ?? [];
    if (!stats || others.length === 0 || isSpelledSo(top, name)) return stats;
    return others.some((other) => fileAt(top, other) && isSpelledSo(top, other)) ? undefined : stats;
  };
}

/** The files in raw git's index that have only had their case changed. `tracked` is the repository's own index. */
export async function respelledFiles(raw: Git, top: string, tracked: Name[]): Promise<{ from: Name; to: Name }[]> {
  if (!statOf(top, ".GIT")) return [];
  const list = (...flags: string[]) =>
    raw(["ls-files", "-z", ...flags], { settings: [["core.ignorecase", "false"]] }).then(namesIn);
  const [known, others] = await Promise.all([list(), list("--others", "--exclude-standard")]);
  const [isKnown, isTracked] = [new Set(known), new Set(tracked)];
  const byFolded = new Map(known.map((name) => [folded(name), name]));
  return [...new Set([...tracked, ...others])].flatMap((to) => {
    const from = isKnown.has(to) ? undefined : byFolded.get(folded(to));
    // A repository may spell one folder in two ways, so a folder's new spelling counts only once git has it.
    if (!from || (parentOf(from) !== parentOf(to) && !isTracked.has(to))) return [];
    const find = finderAmong([from, to]);
    return find(top, to) && !find(top, from) ? { from, to } : [];
  });
}
