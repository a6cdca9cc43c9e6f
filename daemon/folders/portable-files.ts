/** The few operations on files that Windows does differently. */
import { accessSync, closeSync, constants, fsyncSync, openSync, statSync, symlinkSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { isAbsolute } from "node:path";
import { isFolder } from "../policy/real-path.ts";

const IS_WINDOWS = process.platform === "win32";

/** On Windows, `access` knows neither a file's permissions nor that a program such as Visual Studio has locked it. */
export function canReadFile(path: string | Buffer): boolean {
  try {
    if (IS_WINDOWS) closeSync(openSync(path, "r"));
    else accessSync(path, constants.R_OK);
    return true;
  } catch {
    return false;
  }
}

/** Windows can sync only a file that is open for writing, so a read-only file isn't synced there. */
export function syncFile(path: string | Buffer): void {
  if (IS_WINDOWS && !(statSync(path).mode & constants.S_IWUSR)) return;
  const file = openSync(path, IS_WINDOWS ? "r+" : "r");
  try {
    fsyncSync(file);
  } finally {
    closeSync(file);
  }
}

/**
 * On Windows, creating a symbolic link needs a privilege. So this links folders with junctions, as npm and pnpm do.
 * `original` is the link being copied. It shows whether the target, which may not exist yet, is a folder.
 */
export function makeLink(target: string | Buffer, path: string | Buffer, original: string | Buffer): void {
  if (!IS_WINDOWS) symlinkSync(target, path);
  else if (!isFolder(String(original))) symlinkSync(String(target), String(path), "file");
  else symlinkSync(String(target), String(path), isAbsolute(String(target)) ? "junction" : "dir");
}

/**
 * Copies through the open descriptor, because a sandboxed job may have replaced `path` with a link. Windows has neither
 * /dev/fd nor a sandbox, so it uses `path`.
 */
export function copyOpenFile(file: number, path: string, target: string | Buffer): Promise<void> {
  return copyFile(IS_WINDOWS ? path : `/dev/fd/${file}`, target, constants.COPYFILE_FICLONE);
}
