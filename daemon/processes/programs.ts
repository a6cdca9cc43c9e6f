import { accessSync, constants } from "node:fs";
import { basename, delimiter, isAbsolute, join } from "node:path";
import { isOnDrive, windowsDrives } from "./wsl.ts";

const drives = windowsDrives();

/**
 * The PATH for programs that Farhand itself runs, and that a sandbox shows. It leaves out npm's node_modules/.bin folders,
 * which jobs can write, and the Windows folders that WSL adds, whose programs can't run in a sandbox.
 */
export function programPath(): string {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const isFit = (folder: string) => isAbsolute(folder) && basename(folder) !== ".bin" && !isOnDrive(folder, drives);
  return folders.filter(isFit).join(delimiter);
}

export function findProgram(name: string, path = programPath()): string | undefined {
  const files = process.platform === "win32" ? [`${name}.exe`, name] : [name];
  const candidates = files.flatMap((file) => path.split(delimiter).map((folder) => join(folder, file)));
  return candidates.find((candidate) => isAbsolute(candidate) && isExecutable(candidate));
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
