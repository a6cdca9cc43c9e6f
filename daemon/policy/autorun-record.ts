/**
 * The autorun files that a scope's review must call out, whatever their names. In place, they are the full paths that
 * appeared while its commands ran. For a clone, they are the relative paths that the owner's git settings name.
 */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { checkpointFolder } from "./own-folder.ts";

const MAX_RECORDED = 10_000;

const fileOf = (own: string) => join(checkpointFolder(own), "autorun.json");

export function recordedAutorun(own: string): string[] {
  return existsSync(fileOf(own)) ? JSON.parse(readFileSync(fileOf(own), "utf8")) : [];
}

export function recordAutorun(own: string, paths: string[]): void {
  if (paths.length === 0) return;
  const all = [...new Set([...recordedAutorun(own), ...paths])].slice(0, MAX_RECORDED);
  writePrivateFile(fileOf(own), JSON.stringify(all));
}
