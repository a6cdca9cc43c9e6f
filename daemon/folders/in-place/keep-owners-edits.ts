/**
 * Copies what the owner has changed since the checkpoint into it, before a job can overwrite that. The keeper does this
 * outside any sandbox, so it follows no link.
 */
import { closeSync, constants, fstatSync, mkdirSync, openSync, readlinkSync, symlinkSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Problem } from "../../../common/problem.ts";
import { inFolder } from "../../policy/in-folder.ts";
import { areaOf, type InPlaceBounds, MAX_LARGE_AREAS, writeBounds } from "../../policy/in-place-bounds.ts";
import { asText, type Name, parentOf, pathOf, statOf } from "../file-names.ts";
import { changedBy } from "./authors.ts";
import type { Difference } from "./differences.ts";
import { type FileRecord, inPlaceFiles, isFileMode } from "./history.ts";
import { lastPartOf, makeWay } from "./walk.ts";

/** For one look. A file beyond that becomes read-only to jobs. */
const MAX_BYTES = 256 * 2 ** 20;
/** For one look. Most such files are a build's output, so only a few small ones are kept. */
const MAX_UNSURE_FILES = 200;
const MAX_UNSURE_FILE_BYTES = 2 ** 20;

/** Gives the files' new records. */
export async function keepOwnersEdits(own: string, bounds: InPlaceBounds, differences: Difference[]) {
  const { top, areas, gitFolder } = bounds;
  const stored = inPlaceFiles(own);
  const areasBefore = JSON.stringify([...areas]);
  for (const { name, stats } of differences) {
    if (stats && lastPartOf(name) === ".git" && !gitFolder) areas.set(parentOf(name), "checkout");
  }

  const records: [Name, FileRecord][] = [];
  let room = MAX_BYTES;
  for (const difference of differences.filter(({ name }) => areaOf(bounds, name) === "saved")) {
    const [name, record] = changedBy("owner", difference);
    const { stats } = difference;
    const isShared = record.by !== "owner";
    const needsCopy = stats && !stats.isDirectory() && !record.kind;
    const fits = needsCopy && stats.size <= room;
    if (needsCopy && !(fits && (await copyOut(top, isShared ? stored.rescued : stored.before, name)))) {
      if (statOf(top, name)) areas.set(name, "large");
      records.push([name, record]);
      continue;
    }
    if (needsCopy) room -= stats.size;
    if (isShared)
      records.push([name, needsCopy ? { ...record, rescued: record.stamp, isOwnersRescued: true } : record]);
    else records.push([name, { ...record, saved: record.kind ? 0 : record.mode, by: undefined }]);
  }

  if ([...areas.values()].filter((area) => area === "large").length > 2 * MAX_LARGE_AREAS) {
    throw new Problem(
      `The owner has added more to ${top} than the task's checkpoint can take, so nothing ran.`,
      "Report what is done. A new task gets a new checkpoint.",
    );
  }
  if (JSON.stringify([...areas]) !== areasBefore) writeBounds(own, bounds);
  return records;
}

/** Copies aside what the owner may have saved while a command ran. `tasks` are the files whose latest change is surely the task's. */
export async function keepUnsureEdits(own: string, top: string, records: [Name, FileRecord][], tasks: Set<Name>) {
  const unsure = records
    .filter(([name]) => !tasks.has(name))
    .filter(
      ([, { by, mode, kind, isOwnersRescued }]) => by === "unsure" && isFileMode(mode) && !kind && !isOwnersRescued,
    )
    .sort(([, a], [, b]) => Math.sign(b.saved) - Math.sign(a.saved));
  for (const [name, record] of unsure.slice(0, MAX_UNSURE_FILES)) {
    const isSmall = (statOf(top, name)?.size ?? 0) <= MAX_UNSURE_FILE_BYTES;
    if (isSmall && (await copyOut(top, inPlaceFiles(own).rescued, name))) record.rescued = record.stamp;
  }
  return records;
}

/** Returns false if the file can't be opened. Throws if the copy can't be written. */
async function copyOut(top: string, tree: string, name: Name): Promise<boolean> {
  const source = openEntry(top, name);
  if (source === undefined) return false;
  try {
    makeWay(tree, name);
    mkdirSync(pathOf(tree, parentOf(name)), { recursive: true });
    if (typeof source !== "number") symlinkSync(source, pathOf(tree, name));
    else await copyFile(`/dev/fd/${source}`, pathOf(tree, name), constants.COPYFILE_FICLONE);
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
    // It is gone, or closed to its own owner.
    return undefined;
  }
}
