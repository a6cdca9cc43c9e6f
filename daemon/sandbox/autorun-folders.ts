/**
 * A job's main folders are those where the owner is likely to work: where it starts, each workspace, each checkout, and
 * the others that hold a protected file. On Linux the kernel reports new names in them. On macOS it refuses autorun names there.
 */
import { basename, dirname } from "node:path";
import { isAutorunName, SETTINGS_FOLDERS } from "../policy/autorun-files.ts";
import { UNSEARCHED } from "../policy/hidden-names.ts";
import { contains } from "../policy/real-path.ts";
import { GENERATED } from "./view/autorun-view.ts";
import { ancestorsOf, pinnedFolders, ruleAt, type View } from "./view/view.ts";

const MAX_MAIN_FOLDERS = 100;

/**
 * Settings folders that a job may not create in a main folder on macOS. The rest stay allowed, because everyday tools
 * create them for files that aren't autorun files.
 */
export const CLOSED_FOLDERS = SETTINGS_FOLDERS.filter(
  (name) => ![".husky", ".yarn", ".github", "mise", "wrapper"].includes(name),
);

/** The folders on the path to `start` come first, and then the shallowest. A folder never comes before its parent. */
export function mainFolders(view: View, start: string): string[] {
  if (!view.autorun) return [];
  const isWorkedIn = (path: string) => {
    const rule = ruleAt(view.rules, path);
    const names = path.slice(rule?.path.length).split("/");
    const isForTools = (name: string) => UNSEARCHED.has(name) || GENERATED.test(name);
    return rule?.access === "write" && rule.isFolder && !/\.git(\/|$)/.test(path) && !names.some(isForTools);
  };
  const way = [start, ...ancestorsOf(start)].reverse();
  const rankOf = (path: string) => ancestorsOf(path).length + (contains(start, path) ? 0 : MAX_MAIN_FOLDERS);
  const others = [...view.rules.keys(), ...pinnedFolders(view)]
    .filter(isWorkedIn)
    .map((path) => ({ path, rank: rankOf(path) }));
  others.sort((a, b) => a.rank - b.rank);
  return [...new Set([...way.filter(isWorkedIn), ...others.map(({ path }) => path)])].slice(0, MAX_MAIN_FOLDERS);
}

/**
 * Whether Seatbelt stops a job from creating anything at `path`. Seatbelt checks only the path that a system call
 * names, so a job could move in a folder that already holds the file. Each folder on the path must therefore be one
 * that the job can't replace.
 */
export function isRefusedOnMac(path: string, main: string[], missing: string[]): boolean {
  const [folder, name] = [dirname(path), basename(path)];
  if (main.includes(folder) && (isAutorunName("", name) || CLOSED_FOLDERS.includes(name) || missing.includes(path)))
    return true;
  const isFixed = main.includes(folder) || CLOSED_FOLDERS.includes(basename(folder));
  return isFixed && main.includes(dirname(folder)) && !isAutorunName("", name) && isAutorunName(basename(folder), name);
}
