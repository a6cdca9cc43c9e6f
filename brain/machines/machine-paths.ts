/** A machine's paths follow its own operating system's syntax, which may differ from the brain's. */
import { posix, win32 } from "node:path";
import { fromGitBash } from "../../common/git-bash-path.ts";

const isWindowsPath = (path: string) => /^([a-z]:[\\/]|\\\\)/i.test(path);

/** The functions of `node:path` for the machine that this absolute path is on. */
export const pathsLike = (path: string) => (isWindowsPath(path) ? win32 : posix);

/** Converts a path that a Worker wrote to the machine's syntax. `known` is any absolute path on that machine. */
export const spelledLike = (known: string, path: string) => (isWindowsPath(known) ? fromGitBash(path) : path);

/** A folder is within itself. */
export function isWithin(inner: string, outer: string): boolean {
  const spell = (path: string) => (isWindowsPath(outer) ? path.replaceAll("\\", "/").toLowerCase() : path);
  return `${spell(inner)}/`.startsWith(`${spell(outer)}/`);
}
