/** Reads the submodules' paths from git's index. Git itself isn't run, because a job may have written the repository's settings. */
import { closeSync, constants, fstatSync, openSync, readdirSync, readSync } from "node:fs";
import { dirname, join } from "node:path";
import { fromLatin1, onDisk } from "../../policy/raw-path.ts";

const MAX_INDEX_BYTES = 256 * 2 ** 20;
const MAX_SHARED_INDEXES = 8;
const MAX_NAME_BYTES = 4096;
/** The lengths of SHA-1 and SHA-256 hashes. The index doesn't say which it uses. */
const HASH_BYTES = [20, 32];
const HEADER_BYTES = 12;
/** Offsets within an entry. The flags follow the hash. */
const OFFSET = { type: 26, hash: 40 };
const [TYPE_MASK, SUBMODULE] = [0xf0, 0xe0];
const [HAS_MORE_FLAGS, NAME_LENGTH] = [0x4000, 0xfff];

interface Entry {
  name: string;
  isSubmodule: boolean;
}

export function submodulesIn(index: string): string[] {
  const bytes = bytesOf(index);
  const found = submodulesAmong(bytes);
  // A split index keeps most entries in another file, and leaves out the names of those that it has changed.
  const shared = bytes.includes("link") ? sharedBeside(index).map(bytesOf) : [];
  const all = [...found, ...shared.flatMap(found.some(({ name }) => name === "") ? entriesOf : submodulesAmong)];
  return all.flatMap(({ name }) => (name && !name.split("/").includes("..") ? fromLatin1(name) : []));
}

/** Most indexes don't contain the bytes of a submodule's mode anywhere, and needn't be parsed. */
const submodulesAmong = (bytes: Buffer) =>
  bytes.includes(Buffer.of(0, 0, SUBMODULE)) ? entriesOf(bytes).filter(({ isSubmodule }) => isSubmodule) : [];

function entriesOf(bytes: Buffer): Entry[] {
  if (bytes.toString("latin1", 0, 4) !== "DIRC") return [];
  for (const hashBytes of HASH_BYTES) {
    const entries = parsed(bytes, hashBytes);
    if (entries) return entries;
  }
  return [];
}

/** Undefined if the entries don't fit that length of hash. */
function parsed(bytes: Buffer, hashBytes: number): Entry[] | undefined {
  const entries: Entry[] = [];
  let [at, name] = [HEADER_BYTES, ""];
  try {
    const isCompressed = bytes.readUInt32BE(4) === 4;
    for (let left = bytes.readUInt32BE(8); left > 0; left--) {
      const start = at;
      const flags = bytes.readUInt16BE(start + OFFSET.hash + hashBytes);
      at += OFFSET.hash + hashBytes + (flags & HAS_MORE_FLAGS ? 4 : 2);
      // Version 4 gives how much to drop from the end of the last name, and then what to add.
      let dropped = isCompressed ? -1 : name.length;
      for (let more = isCompressed; more; more = bytes.readUInt8(at++) > 0x7f)
        dropped = (dropped + 1) * 0x80 + (bytes.readUInt8(at) & 0x7f);
      const end = bytes.indexOf(0, at);
      name = name.slice(0, Math.max(0, name.length - dropped)) + bytes.toString("latin1", at, end);
      if (end < 0 || Math.min(name.length, NAME_LENGTH) !== (flags & NAME_LENGTH)) return undefined;
      at = isCompressed ? end + 1 : start + ((end - start + 8) & ~7);
      const isSubmodule = (bytes.readUInt8(start + OFFSET.type) & TYPE_MASK) === SUBMODULE;
      if (name.length <= MAX_NAME_BYTES) entries.push({ name, isSubmodule });
    }
    return entries;
  } catch {
    // The file ends in the middle of an entry.
    return undefined;
  }
}

function sharedBeside(index: string): string[] {
  try {
    const names = readdirSync(onDisk(dirname(index))).filter((name) => name.startsWith("sharedindex."));
    return names.slice(0, MAX_SHARED_INDEXES).map((name) => join(dirname(index), name));
  } catch {
    // The search hides a git folder that can't be listed.
    return [];
  }
}

/** Empty if it can't be read. A job may have put anything in its place, a FIFO included. */
function bytesOf(path: string): Buffer {
  let file: number | undefined;
  try {
    file = openSync(onDisk(path), constants.O_RDONLY | constants.O_NONBLOCK);
    const bytes = Buffer.allocUnsafe(Math.min(fstatSync(file).size, MAX_INDEX_BYTES));
    return bytes.subarray(0, readSync(file, bytes));
  } catch {
    // Git can't read it either.
    return Buffer.alloc(0);
  } finally {
    if (file !== undefined) closeSync(file);
  }
}
