import { randomUUID } from "node:crypto";
import { closeSync, constants, fstatSync, openSync, readSync, renameSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { log } from "../../../common/log.ts";
import { messageOf } from "../../../common/problem.ts";
import { inFolder } from "../../policy/in-folder.ts";

/**
 * Writes these files into a cache, unless they are already up to date. Jobs can write to the cache too, so no link in
 * it is followed.
 */
export function restoreCacheFiles(cache: string, files: Record<string, string>): void {
  for (const [path, content] of Object.entries(files)) {
    try {
      inFolder(dirname(join(cache, path)), () => restore(basename(path), Buffer.from(content)), { create: true });
    } catch (error) {
      // What one job did to the cache must not keep every later job from starting.
      log.warn(`Can't write ${join(cache, path)}: ${messageOf(error)} To mend that, remove ${cache}.`);
    }
  }
}

function restore(name: string, content: Buffer): void {
  if (holds(name, content)) return;
  const draft = `.${randomUUID()}`;
  writeFileSync(draft, content, { flag: "wx" });
  renameSync(draft, name);
}

function holds(name: string, content: Buffer): boolean {
  let file: number | undefined;
  try {
    file = openSync(name, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    const found = Buffer.alloc(content.length + 1);
    return fstatSync(file).isFile() && content.equals(found.subarray(0, readSync(file, found)));
  } catch {
    // It is missing, or is a link.
    return false;
  } finally {
    if (file !== undefined) closeSync(file);
  }
}
