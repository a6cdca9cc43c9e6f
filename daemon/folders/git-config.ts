import type { Setting } from "../sandbox/git-config-text.ts";
import { type Git, orNothing } from "./git.ts";

/** Reads git settings. `args` select them, as they do for `git config`. */
export async function readSettings(git: Git, ...args: string[]): Promise<Setting[]> {
  const entries = (await orNothing(git(["config", "--null", "--includes", ...args]))).toString().split("\0");
  return entries.filter(Boolean).map((entry) => {
    const end = entry.indexOf("\n");
    return end < 0 ? [entry, "true"] : [entry.slice(0, end), entry.slice(end + 1)];
  });
}

export const settingIn = (settings: Setting[], wanted: string) => settings.findLast(([key]) => key === wanted)?.[1];
