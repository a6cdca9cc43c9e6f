import { lstatSync, type PathLike, type RmOptions, rmSync, unlinkSync } from "node:fs";

/** `rmSync` for a path that may be a link. Before 24.13.1, Node 24 skips a dangling link and fails on a folder link. */
export function removeSync(path: PathLike, options?: RmOptions): void {
  if (lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) unlinkSync(path);
  else rmSync(path, options);
}
