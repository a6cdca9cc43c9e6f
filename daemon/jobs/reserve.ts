/** Disk space reserved for the journal. It is released a piece at a time when the disk is full, and refilled later. */
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const PIECE_BYTES = 512 * 1024;
const PIECES = 16;
/** Enough for a few changes to the journal, and for the small files of a keeper that starts. */
const WORKING_ROOM = { bytes: 256 * 1024, files: 4 };

const reserveIn = (folder: string) => join(folder, "reserve");
const piecesIn = (folder: string) => Array.from({ length: PIECES }, (_, index) => join(reserveIn(folder), `${index}`));

/** `folder` is the journal's folder, here and in the functions below. */
export function reservedBytes(folder: string): number {
  return piecesIn(folder).filter((piece) => existsSync(piece)).length * PIECE_BYTES;
}

/** Recreates the missing pieces, but never takes more than half of the free space. Never throws. */
export function takeReserve(folder: string): void {
  let filling: Buffer | undefined;
  for (const piece of piecesIn(folder).filter((piece) => !existsSync(piece))) {
    const { bytes, files } = roomIn(folder);
    if (bytes < reservedBytes(folder) + 4 * PIECE_BYTES || files < 4 * PIECES) return;
    // Random bytes, because a compressing file system would store zeros in no space.
    filling ??= randomBytes(PIECE_BYTES);
    try {
      mkdirSync(reserveIn(folder), { recursive: true, mode: 0o700 });
      writeFileSync(piece, filling, { mode: 0o600 });
    } catch {
      // The disk has filled meanwhile. The next call tries again.
      remove(piece);
      return;
    }
  }
}

/** Returns whether there was a piece to give up. */
export function releasePiece(folder: string): boolean {
  const piece = piecesIn(folder).findLast((piece) => existsSync(piece));
  return piece !== undefined && remove(piece);
}

/** Call before a write that must succeed. */
export function makeRoom(folder: string): void {
  const { bytes, files } = roomIn(folder);
  if (files < WORKING_ROOM.files || (bytes < WORKING_ROOM.bytes && !rootHasRoom(folder))) releasePiece(folder);
}

/** Some file systems keep blocks for root, and only a write shows whether any are left. */
function rootHasRoom(folder: string): boolean {
  if (process.getuid?.() !== 0) return false;
  const trial = join(reserveIn(folder), "trial");
  try {
    writeFileSync(trial, randomBytes(WORKING_ROOM.bytes));
    return true;
  } catch {
    return false;
  } finally {
    remove(trial);
  }
}

function roomIn(folder: string): { bytes: number; files: number } {
  try {
    const { bsize, bavail, files, ffree } = statfsSync(folder);
    // Some file systems don't count their files.
    return { bytes: bsize * bavail, files: files > 0 ? ffree : Infinity };
  } catch {
    // The write that follows reports what is wrong with the folder.
    return { bytes: Infinity, files: Infinity };
  }
}

function remove(piece: string): boolean {
  try {
    rmSync(piece, { force: true });
    return true;
  } catch {
    // The disk is read-only, so freeing space wouldn't help.
    return false;
  }
}
