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

/** Windows syncs only a file that is open for writing, so a read-only one goes without. */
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
 * On Windows a symbolic link takes a privilege, so npm and pnpm link folders with junctions, and so does this.
 * `original` is the link that is being copied. It tells what the target is, which needn't exist yet.
 */
export function makeLink(target: string | Buffer, path: string | Buffer, original: string | Buffer): void {
  if (!IS_WINDOWS) symlinkSync(target, path);
  else if (!isFolder(String(original))) symlinkSync(String(target), String(path), "file");
  else symlinkSync(String(target), String(path), isAbsolute(String(target)) ? "junction" : "dir");
}

/** Copies the very file that is open, as a sandboxed job may have swapped `path` for a link. Windows has no /dev/fd, and no sandbox. */
export function copyOpenFile(file: number, path: string, target: string | Buffer): Promise<void> {
  return copyFile(IS_WINDOWS ? path : `/dev/fd/${file}`, target, constants.COPYFILE_FICLONE);
}
