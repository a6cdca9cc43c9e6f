import { constants, copyFileSync, mkdirSync, readlinkSync, rmdirSync, type Stats, unlinkSync } from "node:fs";
import { removeSync } from "../processes/remove.ts";
import { type Name, parentOf, pathOf, statOf } from "./file-names.ts";
import { makeLink } from "./portable-files.ts";

/** Whether no parent of `name` is a link or a file. A parent that doesn't exist is fine. */
export function hasPlainWay(top: string, name: Name): boolean {
  const parent = parentOf(name);
  return parent === "" || (hasPlainWay(top, parent) && statOf(top, parent)?.isDirectory() !== false);
}

/** The file or link with this name. Undefined if there is none, or if one of its parents is a link. */
export function fileAt(top: string, name: Name): Stats | undefined {
  const stats = statOf(top, name);
  return (stats?.isFile() || stats?.isSymbolicLink()) && hasPlainWay(top, name) ? stats : undefined;
}

/** Copies a file with its mode, or a link as it is. It shares the disk's blocks where the file system can. */
export function copyEntry(from: string | Buffer, to: string | Buffer, stats: Stats): void {
  if (stats.isSymbolicLink()) makeLink(readlinkSync(from, "buffer"), to, from);
  else copyFileSync(from, to, constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL);
}

/** Copies one file or link from one tree to another, over what is there. Does nothing if it doesn't exist. */
export function copyBetween(from: string, to: string, name: Name): void {
  const stats = fileAt(from, name);
  if (!stats || !hasPlainWay(to, name)) return;
  mkdirSync(pathOf(to, parentOf(name)), { recursive: true });
  removeSync(pathOf(to, name), { force: true });
  copyEntry(pathOf(from, name), pathOf(to, name), stats);
}

/** Removes a file or link, and the folders that this leaves empty. */
export function removeFile(top: string, name: Name): void {
  unlinkSync(pathOf(top, name));
  try {
    for (let folder = parentOf(name); folder; folder = parentOf(folder)) rmdirSync(pathOf(top, folder));
  } catch {
    // This folder isn't empty, so those above it aren't either.
  }
}
