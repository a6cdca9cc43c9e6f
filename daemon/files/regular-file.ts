import { randomBytes } from "node:crypto";
import {
  accessSync,
  closeSync,
  constants,
  fchmodSync,
  fchownSync,
  fstatSync,
  fsyncSync,
  lstatSync,
  openSync,
  readFileSync,
  type Stats,
  writeFileSync,
} from "node:fs";
import { basename, dirname } from "node:path";
import { renameOver, syncFolder } from "../../common/atomic-write.ts";
import { codeOf, messageOf, Problem } from "../../common/problem.ts";
import { inFolder } from "../policy/in-folder.ts";
import { removeSync } from "../processes/remove.ts";

const MAX_FILE_BYTES = 32 * 1024 * 1024;

export interface LoadedFile {
  bytes: Buffer;
  stats: Stats;
}

/** Runs `work` on an entry's bare name, inside the folder that the policy resolved. Undefined if either is missing. */
export function atEntry<Result>(path: string, work: (name: string) => Result): Result | undefined {
  try {
    return inFolder(dirname(path), () => work(basename(path)));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** The file at a path that the policy has resolved, or nothing if there is none. Never waits on a FIFO or a device. */
export function loadFile(path: string): LoadedFile | undefined {
  const file = atEntry(path, (name) => {
    requireLoadable(path, lstatSync(name));
    // The path had no links when it was checked, so one that is there now must not be followed.
    return openSync(name, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
  });
  if (file === undefined) return undefined;
  try {
    const stats = fstatSync(file);
    requireLoadable(path, stats);
    return { bytes: readFileSync(file), stats };
  } finally {
    closeSync(file);
  }
}

function requireLoadable(path: string, stats: Stats): void {
  if (stats.isDirectory()) throw new Problem(`${path} is a folder, not a file.`);
  if (!stats.isFile()) throw new Problem(`${path} is a link, FIFO, socket or device, not a regular file.`);
  if (stats.size > MAX_FILE_BYTES) {
    throw new Problem(
      `${path} has ${stats.size} bytes, and file jobs take at most ${MAX_FILE_BYTES / 2 ** 20} MiB.`,
      "Use a command such as head, tail, grep or sed.",
    );
  }
}

/** Replaces a file's content atomically, and keeps its mode and owner. */
export function replaceFile(path: string, content: Uint8Array, replaced: Stats | undefined): void {
  inFolder(dirname(path), () => replaceHere(path, content, replaced), { create: !replaced });
}

function replaceHere(path: string, content: Uint8Array, replaced: Stats | undefined): void {
  const name = basename(path);
  const draft = `.farhand-${randomBytes(6).toString("hex")}.tmp`;
  try {
    // Check for write access, because a rename would bypass a read-only mode.
    if (replaced) accessSync(name, constants.W_OK);
    const file = openSync(draft, "wx", replaced ? 0o600 : 0o666);
    try {
      writeFileSync(file, content);
      if (replaced) copyOwnerAndMode(file, replaced);
      fsyncSync(file);
    } finally {
      closeSync(file);
    }
    renameOver(draft, name);
  } catch (error) {
    removeSync(draft, { force: true });
    throw new Problem(`Can't write ${path}: ${messageOf(error)}. Nothing was changed.`);
  }
  try {
    syncFolder(".");
  } catch {
    // Some file systems can't sync a folder. The file has changed, so the job must not be reported as failed.
  }
}

function copyOwnerAndMode(file: number, { uid, gid, mode }: Stats): void {
  try {
    fchownSync(file, uid, gid);
  } catch (error) {
    // Only root may change a file's owner. Anyone else ends up owning it, as they would after saving it in an editor.
    if (codeOf(error) !== "EPERM") throw error;
  }
  fchmodSync(file, mode & 0o7777);
}
