import { closeSync, existsSync, fchmodSync, ftruncateSync, futimesSync, openSync } from "node:fs";
import { join } from "node:path";
import type { Rule } from "../view/view.ts";

/**
 * A file that no job can open, with the size and time of the hidden one and none of its content. Where git tracks the
 * hidden file, it then takes it for unchanged, so that `git status` and `git commit -a` work.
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
