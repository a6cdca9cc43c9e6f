/** A job may take the read bit off a folder, so that no search finds what it has put there. Tools still open files by name. */
import { chmodSync, closeSync, constants, fstatSync, openSync, readlinkSync } from "node:fs";
import { onDisk } from "../policy/raw-path.ts";

const MAX_OPENED = 200;
const OWNER_BITS = 0o700;
/** Linux's flag for a descriptor that only names a file. Node has no constant for it. */
const O_PATH = 0o10000000;

/**
 * Does `work` while the `folders` can be listed, and then gives them their modes back. `already` is how many are open
 * around this call. Undefined if it could open none. Only Linux can change a closed folder without following a link.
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
    // It is gone or someone else's, so the job hasn't closed it.
    return undefined;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
