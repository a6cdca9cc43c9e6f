/**
 * Puts a held autorun file back in its place. The owner's approval is recorded first, so that no running job's watch
 * holds the file again.
 */
import { createHash } from "node:crypto";
import {
  closeSync,
  constants,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  readSync,
  renameSync,
  rmdirSync,
  rmSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { Problem } from "../../common/problem.ts";
import { HELD_FOLDER } from "./autorun-files.ts";
import { inFolder } from "./in-folder.ts";
import { onDisk } from "./raw-path.ts";

export const HELD_ENDING = ".held";
const MAX_APPROVALS = 1000;
const MAX_DIGESTED = { entries: 5000, bytes: 64 * 2 ** 20 };

export interface HeldFile {
  /** The full path where it is held. */
  held: string;
  digest: string;
}

export const isHeld = (path: string) => basename(dirname(path)).startsWith(HELD_FOLDER) && path.endsWith(HELD_ENDING);

/** Where a held file was, and goes back to. */
export const originOf = (held: string) => join(dirname(dirname(held)), basename(held, HELD_ENDING));

/**
 * A digest of a file, a link or a whole folder, which doesn't depend on its own name. Undefined if it is missing,
 * unreadable or too large.
 */
export function digestOf(top: string): string | undefined {
  const [hash, paths] = [createHash("sha256"), [top]];
  let room = MAX_DIGESTED.bytes;
  try {
    // The loop also visits the paths that it adds.
    for (const path of paths) {
      const stats = lstatSync(onDisk(path));
      room -= stats.size;
      if (room < 0 || paths.length > MAX_DIGESTED.entries) return undefined;
      hash.update(JSON.stringify([path.slice(top.length), stats.isDirectory() || [stats.mode, stats.size]]));
      if (stats.isSymbolicLink()) hash.update(readlinkSync(onDisk(path), "buffer"));
      else if (stats.isFile()) hash.update(bytesOf(path, stats.size));
      else if (stats.isDirectory()) for (const name of readdirSync(onDisk(path)).sort()) paths.push(join(path, name));
    }
    return hash.digest("hex");
  } catch {
    // The caller then treats it as a file that nobody has read.
    return undefined;
  }
}

/** A job may swap the file for a pipe, which must not block the keeper. */
function bytesOf(path: string, size: number): Buffer {
  const file = openSync(onDisk(path), constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  try {
    const bytes = Buffer.alloc(size);
    return bytes.subarray(0, readSync(file, bytes));
  } finally {
    closeSync(file);
  }
}

const approvalsFile = (state: string) => join(state, "approved-autorun.json");

function approvalsIn(state: string): [path: string, digest: string][] {
  try {
    return JSON.parse(readFileSync(approvalsFile(state), "utf8"));
  } catch {
    // Nothing has been approved yet. A damaged list approves nothing either.
    return [];
  }
}

/** `state` is the daemon's folder. An approval covers only that content at that path. */
export function approve(state: string, files: HeldFile[]): void {
  if (files.length === 0) return;
  const all = new Map([...approvalsIn(state), ...files.map(({ held, digest }) => [originOf(held), digest] as const)]);
  writePrivateFile(approvalsFile(state), JSON.stringify([...all].slice(-MAX_APPROVALS)));
}

export function isApproved(state: string, path: string): boolean {
  return approvalsIn(state).some(([approved, digest]) => approved === path && digest === digestOf(path));
}

/** Takes a real path. It never replaces a file. */
export function putBack(held: string): void {
  const [folder, origin] = [dirname(held), originOf(held)];
  inFolder(folder, () => {
    const target = onDisk(`../${basename(origin)}`);
    if (lstatSync(target, { throwIfNoEntry: false }))
      throw new Problem(`${origin} exists again, so ${held} stays where it is.`, "Merge the two, or remove one.");
    renameSync(onDisk(basename(held)), target);
  });
  if (readdirSync(onDisk(folder)).some((name) => name !== ".gitignore")) return;
  inFolder(folder, () => rmSync(".gitignore", { force: true }));
  inFolder(dirname(folder), () => rmdirSync(basename(folder)));
}
