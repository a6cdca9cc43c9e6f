/**
 * Gives a clone hard links to the original's git objects, as a local `git clone` does. The clone then outlives a move
 * or a garbage collection of the original. A link can't cross a sandbox's mounts, so the keeper makes them.
 */

import { closeSync, constants, existsSync, fstatSync, linkSync, mkdirSync, openSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { renameOver } from "../../common/atomic-write.ts";
import { codeOf, Problem } from "../../common/problem.ts";
import { inFolder } from "../policy/in-folder.ts";
import { borrowedFolder } from "../policy/own-folder.ts";
import { realPath } from "../policy/real-path.ts";
import { copyOpenFile } from "./portable-files.ts";

const FAN_OUT = /^[\da-f]{2}$/;
/**
 * Matches a loose object, a Git LFS object or a part of a pack. No other file is taken, even if the object folder has
 * been redirected elsewhere.
 */
const OBJECT_FILE = /^([\da-f]{38,64}|[\w-]+-[\da-f]{40,64}\.(pack|idx|rev|promisor|mtimes))$/;
/** The owner's git may repack while the packs are being linked. */
const MAX_ATTEMPTS = 3;

/** Where a clone finds the objects borrowed from the folder at `index`. Git LFS keeps its own objects next to it. */
export const borrowedObjects = (own: string, index: number) => join(borrowedFolder(own), String(index), "objects");

export async function borrowObjects(folders: string[], own: string, canRead: (path: string) => boolean): Promise<void> {
  for (const [index, folder] of folders.entries()) {
    if (!canRead(folder)) throw new Problem(`The git objects in ${folder} are out of the job's reach.`);
    const target = borrowedObjects(own, index);
    // Loose objects go first, because git packs them before it deletes them.
    for (const name of fanOut(folder)) await takeFiles(join(folder, name), join(target, name), "copy");
    for (let attempt = 1; !(await takeFiles(join(folder, "pack"), join(target, "pack"), "copy")); attempt++) {
      if (attempt === MAX_ATTEMPTS) throw new Problem(`Git keeps repacking ${folder}.`, "Try again when it is done.");
    }
    // Old versions of LFS files are not worth copying. The current versions are already among the clone's files.
    const lfs = realPath(join(dirname(folder), "lfs", "objects"));
    for (const first of canRead(lfs) ? fanOut(lfs) : []) {
      for (const second of fanOut(join(lfs, first))) {
        await takeFiles(join(lfs, first, second), join(dirname(target), "lfs", "objects", first, second), "skip");
      }
    }
  }
}

const fanOut = (folder: string) => (existsSync(folder) ? readdirSync(folder).filter((name) => FAN_OUT.test(name)) : []);

/** Returns false if a file vanished meanwhile. `otherwise` is for files that can't be linked, as on another disk. */
async function takeFiles(folder: string, target: string, otherwise: "copy" | "skip"): Promise<boolean> {
  mkdirSync(target, { recursive: true });
  await nextTurn();
  const results = unlessGone(() =>
    inFolder(folder, () =>
      readdirSync(".", { withFileTypes: true })
        .filter((entry) => entry.isFile() && OBJECT_FILE.test(entry.name))
        .map(({ name }) => ({ name, failure: link(name, join(target, name)) })),
    ),
  );
  let isWhole = true;
  for (const { name, failure } of results ?? []) {
    if (failure === "ENOENT") isWhole = false;
    else if (failure && otherwise === "copy" && !(await copy(join(folder, name), join(target, name)))) isWhole = false;
  }
  return isWhole;
}

/** Returns the error code if linking failed and the target doesn't exist. */
function link(name: string, target: string): string | undefined {
  try {
    linkSync(name, target);
    return undefined;
  } catch (error) {
    return existsSync(target) ? undefined : codeOf(error);
  }
}

async function copy(path: string, target: string): Promise<boolean> {
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  const file = unlessGone(() => inFolder(dirname(path), () => openSync(basename(path), flags)));
  if (file === undefined) return false;
  try {
    if (!fstatSync(file).isFile()) return false;
    await copyOpenFile(file, path, `${target}.partial`);
    renameOver(`${target}.partial`, target);
    return true;
  } finally {
    closeSync(file);
  }
}

function unlessGone<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}
