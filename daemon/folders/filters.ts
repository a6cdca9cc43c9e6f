/** Git's content filters, such as git-crypt and Git LFS. A clone must never commit such a file unfiltered. */

import type { Setting } from "../sandbox/git-config-text.ts";
import { type Name, nameList } from "./file-names.ts";
import type { Git } from "./git.ts";
import { settingIn } from "./git-config.ts";

/** Stands in for a filter that a clone can't have. It accepts a file that is unchanged, and refuses any other. */
const REFUSING_CLEAN = [
  'f() { b=$(git rev-parse -q --verify ":$1") && [ "$(git hash-object --stdin)" = "$b" ] && git cat-file blob "$b" ||',
  '{ echo "$1 needs a git filter that this clone lacks, so a change to it can\'t be committed here." >&2; exit 1; }; }; f %f',
].join(" ");

export function filterNames(settings: Setting[]): string[] {
  return [...new Set(settings.flatMap(([key]) => /^filter\.(.+)\.(?:clean|smudge|process)$/s.exec(key)?.[1] ?? []))];
}

/** Settings for one run of git in which no filter starts. */
export function withoutFilters(settings: Setting[]): Setting[] {
  const parts = Object.entries({ clean: "", smudge: "", process: "", required: "false" });
  return filterNames(settings).flatMap((name) =>
    parts.map(([part, value]): Setting => [`filter.${name}.${part}`, value]),
  );
}

/** Makes a filter's failure stop git. Otherwise git would go on, and commit the file as it is. */
export function requiredFilter(settings: Setting[], name: string): Setting[] {
  const has = (part: string) => settingIn(settings, `filter.${name}.${part}`) !== undefined;
  const missing = has("process") ? [] : ["clean", "smudge"].filter((part) => !has(part));
  return [...missing.map((part): Setting => [`filter.${name}.${part}`, "cat"]), [`filter.${name}.required`, "true"]];
}

/** `inherited` are the settings from outside the repository, which can be overridden but not removed. */
export function refusingFilter(inherited: Setting[], name: string): Setting[] {
  const process: Setting[] = settingIn(inherited, `filter.${name}.process`) ? [[`filter.${name}.process`, ""]] : [];
  return [
    ...process,
    [`filter.${name}.clean`, REFUSING_CLEAN],
    [`filter.${name}.smudge`, "cat"],
    [`filter.${name}.required`, "true"],
  ];
}

/** Groups files by their filter. A filter with no files is left out. */
export async function filesByFilter(git: Git, filters: string[], names: Name[]): Promise<Map<string, Name[]>> {
  const files = new Map<string, Name[]>();
  if (filters.length === 0) return files;
  const answer = await git(["check-attr", "-z", "--stdin", "filter"], { input: nameList(names) });
  const fields = answer.toString("latin1").split("\0");
  for (let at = 0; at + 2 < fields.length; at += 3) {
    const [name = "", , filter = ""] = fields.slice(at, at + 3);
    if (!filters.includes(filter)) continue;
    if (!files.has(filter)) files.set(filter, []);
    files.get(filter)?.push(name);
  }
  return files;
}
