/**
 * Provides on macOS what Linux gets from mounts: a home folder that lasts for one job, and a short path to the scope's
 * temporary folder. Both are in /tmp, because the path of a Unix socket may have only 103 bytes.
 */
import { createHash } from "node:crypto";
import {
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  symlinkSync,
  unlinkSync,
} from "node:fs";
import { homedir } from "node:os";
import { dirname, join, relative } from "node:path";
import { log } from "../../../common/log.ts";
import { codeOf, messageOf, Problem } from "../../../common/problem.ts";
import { contains, realPath } from "../../policy/real-path.ts";
import { removeFolder } from "../scope-folders.ts";
import { type Place, ruleAt, type View } from "../view/view.ts";

export class JobFolder {
  readonly place: Place;
  readonly home: string;
  readonly ghSettings: string;
  /** The same for all of a scope's jobs, so that one can use a path that another has printed. */
  readonly tmpLink: string | undefined;
  readonly ownersHome = realPath(homedir());
  #removal: Promise<void> | undefined;

  /** `tmp` is the scope's temporary folder. */
  constructor(tmp: string | undefined, systemTmp = "/tmp") {
    const shared = privateFolder(sharedFolderIn(systemTmp));
    if (tmp) {
      this.tmpLink = join(shared, createHash("sha256").update(tmp).digest("hex").slice(0, 12));
      linkIfMissing(tmp, this.tmpLink);
    }
    clearLeftovers(shared);
    const path = mkdtempSync(join(shared, `job-${process.pid}-`));
    this.place = { source: path, path, access: "write" };
    this.home = join(path, "home");
    this.ghSettings = join(path, "gh");
    for (const folder of [this.home, this.ghSettings]) mkdirSync(folder);
  }

  /**
   * Links whatever the view opens in the owner's home, so that `~/.rustup` and `~/code` lead where they should.
   * It must be called before the job starts, since the job could then put links of its own in the way.
   */
  fillHome({ rules, links }: View, cache: string | undefined): void {
    const isOpen = (path: string) => (ruleAt(rules, path)?.access ?? "hidden") !== "hidden";
    const openings = [...rules.keys()].filter((path) => isOpen(path) && !isOpen(dirname(path)));
    const wanted = [...openings, ...links.map(({ path }) => path)]
      .filter((path) => contains(this.ownersHome, dirname(path)))
      .sort()
      .map((target) => ({ name: relative(this.ownersHome, target), target }));
    // macOS's programs keep their caches here, and ignore XDG_CACHE_HOME.
    if (cache) wanted.push({ name: "Library/Caches", target: cache });
    const made: string[] = [];
    for (const { name, target } of wanted) {
      const link = join(this.home, name);
      // A link beneath another would be made among the owner's own files. The disk may fold case.
      if (made.some((other) => contains(other, link.toLowerCase()))) continue;
      mkdirSync(dirname(link), { recursive: true });
      if (linkIfMissing(target, link)) made.push(link.toLowerCase());
    }
  }

  remove(): Promise<void> {
    this.#removal ??= removeFolder(this.place.path).catch((error) =>
      log.warn(`Can't remove a job's home folder: ${messageOf(error)}.`),
    );
    return this.#removal;
  }
}

const sharedFolderIn = (systemTmp: string) => join(realpathSync(systemTmp), `farhand-${process.getuid?.()}`);

function isPrivate(folder: string): boolean {
  const stats = lstatSync(folder, { throwIfNoEntry: false });
  return stats?.isDirectory() === true && stats.uid === process.getuid?.() && (stats.mode & 0o077) === 0;
}

/** macOS clears /tmp from time to time, and any user may then take the name. */
function privateFolder(path: string): string {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  if (isPrivate(path)) return path;
  throw new Problem(`${path} is not a folder of this user's alone.`, "Remove it, and Farhand makes it again.");
}

const cleared = new Set<string>();

/** Removes what earlier processes left when they died before cleaning up. Runs once for each folder. */
function clearLeftovers(shared: string): void {
  if (cleared.has(shared)) return;
  cleared.add(shared);
  removeDeadLinks(shared);
  for (const name of readdirSync(shared)) {
    const pid = /^job-(\d+)-/.exec(name)?.[1];
    // The next keeper tries again.
    if (pid && !isRunning(Number(pid))) removeFolder(join(shared, name)).catch(() => {});
  }
}

/** Removes the links to temporary folders that are gone. */
export function removeDeadLinks(shared = sharedFolderIn("/tmp")): void {
  if (!isPrivate(shared)) return;
  for (const entry of readdirSync(shared, { withFileTypes: true })) {
    const link = join(shared, entry.name);
    try {
      if (entry.isSymbolicLink() && !existsSync(link)) unlinkSync(link);
    } catch (error) {
      // Another keeper may have removed it first.
      if (codeOf(error) !== "ENOENT") throw error;
    }
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) !== "ESRCH";
  }
}

function linkIfMissing(target: string, link: string): boolean {
  try {
    symlinkSync(target, link);
    return true;
  } catch (error) {
    if (codeOf(error) === "EEXIST") return false;
    throw error;
  }
}
