import { accessSync, constants } from "node:fs";
import { basename, delimiter, isAbsolute, join } from "node:path";

/** The PATH for programs that Farhand itself runs: without npm's node_modules/.bin folders, which jobs can write. */
export function programPath(): string {
  const folders = (process.env.PATH ?? "").split(delimiter);
  return folders.filter((folder) => isAbsolute(folder) && basename(folder) !== ".bin").join(delimiter);
}

export function findProgram(name: string, path = programPath()): string | undefined {
  const candidates = path.split(delimiter).map((folder) => join(folder, name));
  return candidates.find((file) => isAbsolute(file) && isExecutable(file));
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
