/**
 * A job can make a folder unreadable, so that no search finds what it put there. Tools can still open those files by
 * name.
 */
import { chmodSync, closeSync, constants, fstatSync, openSync, readlinkSync } from "node:fs";
import { onDisk } from "../policy/raw-path.ts";

const MAX_OPENED = 200;
const OWNER_BITS = 0o700;
/** Linux's flag for a descriptor that only names a file. Node has no constant for it. */
const O_PATH = 0o10000000;

/**
 * Makes `folders` listable, runs `work`, and restores their modes. `already` is the number of folders that enclosing
 * calls have opened. Returns undefined if it could open none. Linux only, because no other system can change an
 * unreadable folder's mode without following a link.
 */
export async function whileOpened<Result>(folders: string[], already: number, work: () => Promise<Result>) {
  const room = process.platform === "linux" ? Math.max(0, MAX_OPENED - already) : 0;
  const closers = folders.slice(0, room).flatMap((folder) => opened(folder) ?? []);
  try {
    return closers.length > 0 ? await work() : undefined;
  } finally {
    for (const close of closers) close();
  }
}

function opened(folder: string): (() => void) | undefined {
  let descriptor: number | undefined;
  try {
    const own = openSync(onDisk(folder), O_PATH | constants.O_DIRECTORY);
    descriptor = own;
    const [{ mode }, handle] = [fstatSync(own), `/proc/self/fd/${own}`];
    const isThatFolder = readlinkSync(handle, "buffer").equals(Buffer.from(onDisk(folder)));
    if (!isThatFolder || (mode & OWNER_BITS) === OWNER_BITS) return undefined;
    chmodSync(handle, mode | OWNER_BITS);
    descriptor = undefined;
    return () => {
      chmodSync(handle, mode);
      closeSync(own);
    };
  } catch {
    // The folder is gone or belongs to another user, so it wasn't the job that made it unreadable.
    return undefined;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
