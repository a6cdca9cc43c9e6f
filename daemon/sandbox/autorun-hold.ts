/**
 * "Holds" a new autorun file: moves it aside, where no tool runs it, until the owner has read it. No mount can stop a
 * command from creating one.
 */
import { chmodSync, lstatSync, mkdtempSync, renameSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { HELD_FOLDER } from "../policy/autorun-files.ts";
import { HELD_ENDING } from "../policy/held-files.ts";
import { UNSEARCHED } from "../policy/hidden-names.ts";
import { inFolder } from "../policy/in-folder.ts";
import { onDisk } from "../policy/raw-path.ts";
import { contains } from "../policy/real-path.ts";
import { trace } from "../policy/trace.ts";
import { identityIn, isGenerated } from "./view/autorun-view.ts";
import { ancestorsOf, ruleAt, type View } from "./view/view.ts";

/** Folders whose settings apply to their parent folder. */
const TOOLS_FOLDER = /^(\..*|mise|gradle|wrapper|hooks)$/i;
const IGNORE_LIST = `# Your tools would run or obey this file by themselves, and a Farhand job may have made it.
# Read it. If you want it in force, run: farhand-daemon put-back PATH
*
`;

/**
 * Returns the real paths, among `changed`, that must be held. It skips projects created after `startedAt`, and files
 * that were only moved. `stamps` are the current stamps.
 */
export function pathsToHold(view: View, changed: string[], stamps: Map<string, string>, startedAt: number): string[] {
  const { stamps: before = new Map<string, string>(), missing = [] } = view.autorun ?? {};
  const moved = new Set([...before].flatMap(([path, stamp]) => (stamps.has(path) ? [] : identityIn(stamp))));
  const checkouts = view.sources?.repositories ?? [];
  const birthOf = (path: string) => lstatSync(onDisk(path), { throwIfNoEntry: false })?.birthtimeMs;
  const isNew = (path: string) => (birthOf(path) ?? 0) >= startedAt;

  function isInOwnersFolder(path: string): boolean {
    const above = ancestorsOf(path);
    const top = above.find((folder) => birthOf(join(folder, ".git")) !== undefined);
    const isUnknown = top !== undefined && !checkouts.includes(top);
    // No job can move a repository that a search has found. So an old repository that is unknown here was moved in by
    // the owner.
    const wasSearched = !path.split("/").some((name) => UNSEARCHED.has(name));
    if (isUnknown && wasSearched && !isNew(join(top, ".git"))) return false;
    // Git also obeys the settings of a repository that is nested in the checkout where it runs.
    if (checkouts.some((checkout) => contains(checkout, path)))
      return !(isUnknown && isNew(top)) || contains(join(top, ".git"), path);
    return !isNew(above.find((folder) => !TOOLS_FOLDER.test(basename(folder))) ?? path);
  }

  const held = changed.flatMap((path) => {
    const stamp = stamps.get(path) ?? "";
    if (path.includes(`/${HELD_FOLDER}`) || isGenerated(stamp)) return [];
    const { real, stats } = trace(path);
    if (stats && missing.some((each) => contains(each, real))) return real;
    const entry = join(trace(dirname(path)).real, basename(path));
    return !before.has(path) && !moved.has(identityIn(stamp)) && isInOwnersFolder(entry) ? entry : [];
  });
  const writable = [...new Set(held)].filter((path) => ruleAt(view.rules, path)?.access === "write");
  return writable.filter((path) => !writable.includes(dirname(path)));
}

/** Moves `path` into a new sibling folder, which git ignores and later jobs can't change. Returns the new path. */
export function hold(path: string): string {
  const [folder, name] = [dirname(path), basename(path)];
  // The job may have left a folder read-only, and moving a folder needs write access to it.
  const makeWritable = () => statSync(".").mode & 0o200 || chmodSync(".", statSync(".").mode | 0o200);
  if (lstatSync(onDisk(path)).isDirectory()) inFolder(path, makeWritable);
  const made = inFolder(folder, () => {
    makeWritable();
    return mkdtempSync(HELD_FOLDER);
  });
  inFolder(join(folder, made), () => {
    renameSync(onDisk(`../${name}`), onDisk(name + HELD_ENDING));
    writeFileSync(".gitignore", IGNORE_LIST, { flag: "wx" });
  });
  return join(folder, made, name + HELD_ENDING);
}
