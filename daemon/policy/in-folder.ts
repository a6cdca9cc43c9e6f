import { closeSync, constants, mkdirSync, openSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname } from "node:path";
import { codeOf, Problem } from "../../common/problem.ts";
import { fromLatin1, hasRawBytes, onDisk } from "./raw-path.ts";

/**
 * Runs synchronous `work` with the real path `folder` as the working directory. `work` must use bare names. A running
 * job may swap any part of a path for a link at any moment. So this enters the folder first, then checks where it is,
 * and never uses the path again. Node has no `openat`, and the working directory is the only handle on a folder that it
 * offers on every system.
 */
export function inFolder<Result>(folder: string, work: () => Result, { create = false } = {}): Result {
  const before = process.cwd();
  try {
    enter(folder, create);
    return work();
  } finally {
    process.chdir(before);
  }
}

function enter(folder: string, create: boolean): void {
  if (hasRawBytes(folder)) {
    enterByDescriptor(folder);
    return;
  }
  try {
    process.chdir(folder);
  } catch (error) {
    if (!create || codeOf(error) !== "ENOENT" || dirname(folder) === folder) throw error;
    enter(dirname(folder), create);
    mkdirSync(basename(folder));
    process.chdir(basename(folder));
  }
  // A folder in another mount namespace is reached through /proc/PID/root, and only /proc can name it.
  const [, inNamespace] = /^\/proc\/\d+\/root(\/.*)/s.exec(folder) ?? [];
  if (inNamespace ? readlinkSync("/proc/self/cwd") !== inNamespace : realpathSync.native(".") !== folder) {
    throw swapped(folder);
  }
}

/** For a path that isn't UTF-8, which `chdir` can't take. Only Linux has such paths. */
function enterByDescriptor(folder: string): void {
  const descriptor = openSync(onDisk(folder), constants.O_RDONLY | constants.O_DIRECTORY);
  try {
    process.chdir(`/proc/self/fd/${descriptor}`);
  } finally {
    closeSync(descriptor);
  }
  if (fromLatin1(readlinkSync("/proc/self/cwd", "latin1")) !== folder) throw swapped(folder);
}

const swapped = (folder: string) =>
  new Problem(`${folder} was moved or replaced while the job was starting, so nothing was done.`, "Try again.");
