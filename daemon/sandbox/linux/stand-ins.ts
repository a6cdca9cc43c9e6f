import { closeSync, existsSync, fchmodSync, ftruncateSync, futimesSync, openSync } from "node:fs";
import { join } from "node:path";
import type { Rule } from "../view/view.ts";

/**
 * Returns a file that no job can open, with the hidden file's size and time but none of its content. If git tracks the
 * hidden file, it sees it as unchanged, so `git status` and `git commit -a` work.
 */
export function standInFor(folder: string, { looks }: Rule): string {
  const { size = 0, modified = 0, executable = false } = looks ?? {};
  const path = join(folder, `${size}-${modified}-${Number(executable)}`);
  if (existsSync(path)) return path;
  const file = openSync(path, "w", 0);
  try {
    ftruncateSync(file, size);
    futimesSync(file, modified, modified);
    fchmodSync(file, executable ? 0o100 : 0);
  } finally {
    closeSync(file);
  }
  return path;
}
