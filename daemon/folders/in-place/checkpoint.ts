/** Copies the owner's files into the checkpoint, as far as they fit. What doesn't fit becomes read-only to jobs. */
import { accessSync, constants, mkdirSync } from "node:fs";
import { codeOf, messageOf, Problem } from "../../../common/problem.ts";
import { type Area, areaOf, type InPlaceBounds, MAX_LARGE_AREAS, writeBounds } from "../../policy/in-place-bounds.ts";
import { removeSync } from "../../processes/remove.ts";
import { isCache } from "../caches.ts";
import { copyEntry } from "../copy.ts";
import { asText, type Name, nameOf, parentOf, pathOf, statOf } from "../file-names.ts";
import type { IsHidden } from "../hidden.ts";
import { canReadFile } from "../portable-files.ts";
import { addToHistory, type FileRecord, inPlaceFiles, readHistory, stampOf } from "./history.ts";
import { childOf, type Entry, entriesIn, lastPartOf, treeOf } from "./walk.ts";

interface Size {
  files: number;
  bytes: number;
}

export const FULL_SIZE: Size = { files: 200_000, bytes: 2 * 2 ** 30 };
/** The limit for a default folder, which nobody chose for the task. */
export const QUICK_SIZE: Size = { files: 2000, bytes: 64 * 2 ** 20 };
/** The limit for all caches together. Tools can recreate what doesn't fit. */
const CACHE_SIZE: Size = { files: 5000, bytes: 256 * 2 ** 20 };
/** Measuring stops after this multiple of the file limit. Anything not measured by then counts as too large. */
const MEASURING_FACTOR = 10;

interface Source {
  own: string;
  bounds: InPlaceBounds;
  isHidden: IsHidden;
  /** Tracked files and their parent folders. None of these is a cache, whatever its name. */
  tracked: Set<Name>;
}

/** One entry of a folder, with all beneath it. */
interface Part extends Size {
  name: Name;
  entries: (Entry & Pick<FileRecord, "kind">)[];
  closed: [Name, Area][];
}

const fits = (size: Size, room: Size) => size.files <= room.files && size.bytes <= room.bytes;
const less = (room: Size, size: Size): Size => ({ files: room.files - size.files, bytes: room.bytes - size.bytes });
const share = ({ files, bytes }: Size, limit: Size) => Math.max(files / limit.files, bytes / limit.bytes);

/** Adds the entries of `folder` that the checkpoint doesn't have yet, the smallest first. */
export function saveFolder(source: Source, folder: Name, limit: Size): void {
  const { own, bounds } = source;
  const { top, areas } = bounds;
  const isOpen = areaOf(bounds, folder) === "saved";
  const children = entriesIn(top, folder);
  const wanted = (children ?? []).filter(({ name }) => (areas.get(name) ?? (isOpen ? "saved" : "large")) === "large");
  let room = wanted.length > 0 ? less(limit, sizeSoFar(source)) : limit;
  let effort = MEASURING_FACTOR * limit.files;
  const parts = wanted.map((entry) => {
    const part = measure(source, entry, effort > 0 ? room : { files: 0, bytes: 0 });
    effort -= part.entries.length;
    return effort > 0 && fits(part, room) ? part : { ...part, entries: [], files: Number.POSITIVE_INFINITY };
  });

  const [chosen, closed]: [Part[], [Name, Area][]] = [[], []];
  for (const part of parts.sort((a, b) => share(a, limit) - share(b, limit) || 0)) {
    if (fits(part, room)) {
      chosen.push(part);
      room = less(room, part);
    }
    for (const area of chosen.at(-1) === part ? part.closed : [[part.name, "large"] as [Name, Area]]) closed.push(area);
  }
  // A sandbox can make only a limited number of paths read-only, and their names must be UTF-8.
  const canClose =
    closed.filter(([, area]) => area === "large").length <= MAX_LARGE_AREAS &&
    closed.every(([name]) => nameOf(asText(name)) === name);
  if (children && canClose) {
    addToHistory(own, { files: copyParts(source, chosen, room) });
    if (!isOpen) areas.set(folder, "saved");
    for (const { name } of chosen) areas.delete(name);
    for (const [name, area] of closed) areas.set(name, area);
  } else {
    addToHistory(own, { files: [] });
    if (!isOpen) areas.set(folder, "large");
  }
  writeBounds(own, bounds);
}

function sizeSoFar({ own, bounds }: Source): Size {
  const size = { files: 0, bytes: 0 };
  for (const name of bounds.areas.size > 0 ? readHistory(own).files.keys() : []) {
    size.files++;
    const stats = statOf(inPlaceFiles(own).before, name);
    if (stats?.isFile()) size.bytes += stats.size;
  }
  return size;
}

/** Stops as soon as the part is larger than `room`. */
function measure({ bounds, isHidden, tracked }: Source, first: Entry, room: Size): Part {
  const { top, areas, gitFolder } = bounds;
  const part: Part = { name: first.name, files: 0, bytes: 0, entries: [], closed: [] };
  const queue = [first];
  for (const entry of queue) {
    const { name, stats } = entry;
    const isFolder = stats.isDirectory();
    if (entry !== first && (areas.get(name) ?? "large") !== "large") continue;
    const isGit = lastPartOf(name) === ".git";
    if (isFolder && !isReadable(top, entry)) part.closed.push([name, "large"]);
    else if (isGit && isFolder && name !== ".git") part.closed.push([name, "checkout"]);
    else if (isGit || isHidden(name, isFolder)) part.entries.push({ ...entry, kind: "private" });
    else if (!isReadable(top, entry)) part.closed.push([name, "large"]);
    else if (isFolder && !gitFolder && statOf(top, childOf(name, ".git"))) part.closed.push([name, "checkout"]);
    else if (!tracked.has(name) && isCache(top, name)) part.entries.push({ ...entry, kind: "cache" });
    else {
      part.entries.push(entry);
      part.files++;
      part.bytes += isFolder ? 0 : stats.size;
      if (!fits(part, room)) break;
      if (isFolder) for (const inner of entriesIn(top, name) ?? []) queue.push(inner);
    }
  }
  return part;
}

function isReadable(top: string, { name, stats }: Entry): boolean {
  if (stats.isFile()) return canReadFile(pathOf(top, name));
  try {
    if (stats.isDirectory()) accessSync(pathOf(top, name), constants.R_OK | constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function copyParts({ own, bounds, isHidden }: Source, parts: Part[], left: Size): [Name, FileRecord][] {
  const { top, areas } = bounds;
  const { before } = inPlaceFiles(own);
  let room = { files: Math.min(left.files, CACHE_SIZE.files), bytes: Math.min(left.bytes, CACHE_SIZE.bytes) };

  function saveCache(cache: Entry): boolean {
    const [entries, size] = [[] as Entry[], { files: 0, bytes: 0 }];
    for (const entry of treeOf(top, cache)) {
      if (isHidden(entry.name, entry.stats.isDirectory()) || !isReadable(top, entry)) continue;
      entries.push(entry);
      size.files++;
      size.bytes += entry.stats.size;
      if (!fits(size, room)) break;
    }
    const isSmall = fits(size, room);
    // A cache that is too large uses up some room too. Otherwise measuring many of them would take too long.
    room = less(room, { files: isSmall ? size.files : size.files / 4, bytes: isSmall ? size.bytes : 0 });
    if (isSmall) for (const entry of entries) save(top, before, entry);
    return isSmall;
  }

  return parts.flatMap(({ entries }) =>
    entries.map((entry): [Name, FileRecord] => {
      const { name, stats, kind } = entry;
      if (areas.get(name) === "large") areas.delete(name);
      const isSaved = kind ? kind === "cache" && saveCache(entry) : save(top, before, entry);
      return [name, { saved: isSaved ? stats.mode : 0, mode: stats.mode, stamp: stampOf(stats), kind }];
    }),
  );
}

/** Returns false if the owner has just removed the file. */
function save(top: string, before: string, { name, stats }: Entry): boolean {
  try {
    mkdirSync(pathOf(before, stats.isDirectory() ? name : parentOf(name)), { recursive: true });
    if (stats.isDirectory()) return true;
    removeSync(pathOf(before, name), { force: true });
    copyEntry(pathOf(top, name), pathOf(before, name), stats);
    return true;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return false;
    throw new Problem(
      `Can't copy ${asText(name)} into the task's checkpoint: ${messageOf(error)}.`,
      "Free some space on the disk of Farhand's folder, or give the task a smaller folder.",
    );
  }
}
