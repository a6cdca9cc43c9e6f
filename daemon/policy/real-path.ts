import { lstatSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, sep } from "node:path";
import { fromGitBash } from "../../common/git-bash-path.ts";
import { codeOf } from "../../common/problem.ts";

const MAX_LINKS = 40;

/** Joins without folding `..`, whose meaning depends on the links before it. */
export const beneath = (folder: string, path: string) => (isAbsolute(path) ? path : `${folder}${sep}${path}`);

/** Resolves the links in an absolute path, even if its last components, or a link's target, don't exist yet. */
export function realPath(absolute: string): string {
  let links = 0;
  function follow(path: string): string {
    try {
      return realpathSync.native(path);
    } catch (error) {
      if (codeOf(error) !== "ENOENT" || dirname(path) === path) throw error;
    }
    const folder = follow(dirname(path));
    const entry = join(folder, basename(path));
    if (!lstatSync(entry, { throwIfNoEntry: false })?.isSymbolicLink()) return entry;
    if (++links > MAX_LINKS) throw new Error("too many symbolic links");
    return follow(beneath(folder, readlinkSync(entry)));
  }
  return follow(absolute);
}

/** The relative path from `folder` to `path`, with "/" as the separator on every system, as git wants it. */
export const relativeName = (folder: string, path: string) => relative(folder, path).replaceAll(sep, "/");

/** A path that a Worker or its shell wrote, as this system spells it. */
export const nativePath = (path: string) => (process.platform === "win32" ? fromGitBash(path) : path);

/** Both must be real paths. A folder contains itself. */
export function contains(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way !== ".." && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

export function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    // Missing or out of reach: either way nothing can be done in it.
    return false;
  }
}
