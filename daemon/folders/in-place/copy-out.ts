/** Copies a file of the owner's into one of Farhand's trees. The keeper does this outside any sandbox, so it follows no link. */

import { closeSync, constants, fstatSync, mkdirSync, openSync, readlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { inFolder } from "../../policy/in-folder.ts";
import { asText, type Name, parentOf, pathOf, statOf } from "../file-names.ts";
import { copyOpenFile, makeLink } from "../portable-files.ts";
import { lastPartOf, makeWay } from "./walk.ts";

/** Returns false if the file can't be opened. Throws if the copy can't be written. */
export async function copyOut(top: string, name: Name, tree: string, copy = name): Promise<boolean> {
  const source = openEntry(top, name);
  if (source === undefined) return false;
  try {
    makeWay(tree, copy);
    mkdirSync(pathOf(tree, parentOf(copy)), { recursive: true });
    if (typeof source !== "number") makeLink(source, pathOf(tree, copy), pathOf(top, name));
    else await copyOpenFile(source, join(top, asText(name)), pathOf(tree, copy));
    return true;
  } finally {
    if (typeof source === "number") closeSync(source);
  }
}

/** A descriptor for a file, or the target of a link. */
function openEntry(top: string, name: Name): number | Buffer | undefined {
  const path = join(top, asText(name));
  const last = pathOf(".", lastPartOf(name));
  try {
    return inFolder(dirname(path), () => {
      if (statOf(".", lastPartOf(name))?.isSymbolicLink()) return readlinkSync(last, "buffer");
      const file = openSync(last, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
      if (fstatSync(file).isFile()) return file;
      closeSync(file);
      return undefined;
    });
  } catch {
    // The file is gone, or even its owner can't read it.
    return undefined;
  }
}
