/** A backup is a SQLite file, whichever database it came from. */
import { createHash, randomUUID } from "node:crypto";
import { closeSync, createReadStream, fsyncSync, openSync, readSync, renameSync, rmSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { syncFolder } from "../../common/atomic-write.ts";
import { copySqlite } from "./sqlite.ts";

/**
 * SQLite doesn't notice a changed byte inside a value. So a backup has a mark and a checksum, in the two fields of the
 * header that SQLite leaves to applications. The checksum covers everything after the header.
 */
const HEADER = { bytes: 100, journalAt: 18, checksumAt: 60, markAt: 68 };
const MARK = Buffer.from("FHBK");
const WRITE_AHEAD_LOG = 2;

export const SQLITE_FILES = ["", "-wal", "-shm"];

export function removeSqlite(path: string): void {
  for (const suffix of SQLITE_FILES) rmSync(path + suffix, { force: true });
}

async function checksumOf(path: string): Promise<Buffer> {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path, { start: HEADER.bytes })) hash.update(chunk);
  return hash.digest().subarray(0, 4);
}

/**
 * `write` creates a private database at the path that it is given. That file is renamed to `file` only once it is
 * complete and on disk.
 */
export async function writeBackup(file: string, write: (path: string) => Promise<void> | void): Promise<void> {
  const partial = `${file}.partial-${randomUUID().slice(0, 8)}`;
  try {
    await write(partial);
    const checksum = await checksumOf(partial);
    const handle = openSync(partial, "r+");
    try {
      writeSync(handle, checksum, 0, checksum.length, HEADER.checksumAt);
      writeSync(handle, MARK, 0, MARK.length, HEADER.markAt);
      fsyncSync(handle);
    } finally {
      closeSync(handle);
    }
    renameSync(partial, file);
    syncFolder(dirname(file));
  } finally {
    rmSync(partial, { force: true });
  }
}

/** Copies a backup, or a database that a restore set aside, to a new file. Throws if it is damaged. */
export async function copyBackup(file: string, to: string): Promise<void> {
  const header = Buffer.alloc(HEADER.bytes);
  const handle = openSync(file, "r");
  try {
    readSync(handle, header);
  } finally {
    closeSync(handle);
  }
  const field = (at: number) => header.subarray(at, at + 4);
  // A database that was restored from a backup keeps its mark. Unlike a backup, it has a write-ahead log.
  const hasChecksum = field(HEADER.markAt).equals(MARK) && header[HEADER.journalAt] !== WRITE_AHEAD_LOG;
  if (hasChecksum && !field(HEADER.checksumAt).equals(await checksumOf(file)))
    throw new Error("it is damaged or incomplete: its checksum doesn't match.");
  copySqlite(file, to);
  const copy = new DatabaseSync(to, { readOnly: true });
  try {
    const { integrity_check: verdict } = copy.prepare("pragma integrity_check(1)").get();
    if (verdict !== "ok") throw new Error(`it is damaged: ${verdict}.`);
    const orphan = copy.prepare("select * from pragma_foreign_key_check limit 1").get();
    if (orphan) throw new Error(`it is damaged: a row of ${orphan.table} refers to a missing one of ${orphan.parent}.`);
  } finally {
    copy.close();
  }
}
