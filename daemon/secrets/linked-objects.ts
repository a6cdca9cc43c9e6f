/**
 * The keeper's git runs outside the sandbox, so it is never given a job's folder of objects. It would follow that folder's
 * links and its list of alternates to places that the job can't read. It gets a folder of links to the plain files instead.
 */
import { type Dirent, mkdirSync, mkdtempSync, readdirSync, symlinkSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { onDisk } from "../policy/raw-path.ts";
import type { GitPlace } from "./history-git.ts";

const OBJECTS_FOLDER = /^([\da-f]{2}|pack)$/;
const OBJECT_FILE = /^([\da-f]{2}\/([\da-f]{38}|[\da-f]{62})|pack\/[^.].*\.idx)$/;

/** The loose objects and the indexes of the packs. Each is named after its content. A link may lead anywhere, and is left out. */
export function objectFilesIn(folder: string): string[] {
  return partsOf(folder)
    .flatMap((name) => entriesIn(join(folder, name)).flatMap((each) => (each.isFile() ? `${name}/${each.name}` : [])))
    .filter((name) => OBJECT_FILE.test(name));
}

/** Runs `work` with a copy of `place` whose paths are all links in Farhand's own folder. */
export async function withLinksTo(place: GitPlace, work: (linked: GitPlace) => Promise<void>): Promise<void> {
  const scratch = mkdtempSync(`${place.cwd}-`);
  const link = (path: string, name: string) => {
    symlinkSync(onDisk(path), join(scratch, name));
    return join(scratch, name);
  };
  const linkFolder = (folder: string, name: string) => {
    mkdirSync(join(scratch, name));
    for (const part of partsOf(folder)) {
      const entries = entriesIn(join(folder, part));
      const files = entries.filter((entry) => entry.isFile());
      if (files.length < entries.length) {
        mkdirSync(join(scratch, name, part));
        for (const file of files) link(join(folder, part, file.name), join(name, part, file.name));
      } else link(join(folder, part), join(name, part));
    }
    return join(scratch, name);
  };
  try {
    await work({
      cwd: place.cwd,
      folders: place.folders.map((folder, at) => linkFolder(folder, `objects-${at}`)),
      shallow: place.shallow && link(place.shallow, "shallow"),
      index: place.index && link(place.index, "index"),
    });
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

const partsOf = (folder: string) =>
  entriesIn(folder).flatMap((entry) => (entry.isDirectory() && OBJECTS_FOLDER.test(entry.name) ? entry.name : []));

function entriesIn(folder: string): Dirent[] {
  try {
    return readdirSync(onDisk(folder), { withFileTypes: true });
  } catch {
    // It has gone, or no job can read it either.
    return [];
  }
}
