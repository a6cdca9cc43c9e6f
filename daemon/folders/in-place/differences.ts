/** Finds what has changed in the owner's folder since it was last seen. It reads no file's content. */
import type { Stats } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { areaOf, type InPlaceBounds } from "../../policy/in-place-bounds.ts";
import { isCache } from "../caches.ts";
import { hasPlainWay } from "../copy.ts";
import type { Name } from "../file-names.ts";
import type { IsHidden } from "../hidden.ts";
import { type FileRecord, type History, stampOf } from "./history.ts";
import { childOf, entriesIn, entryAt, foldersAbove, lastPartOf } from "./walk.ts";

/** New files are not noticed once the history has this many. */
export const MAX_KNOWN_FILES = 500_000;
/** The scan yields to the keeper's other work after this many entries. */
const ENTRIES_PER_TURN = 500;

export interface Difference {
  name: Name;
  /** Undefined if it is gone. */
  stats: Stats | undefined;
  known: FileRecord;
}

export async function differencesIn(bounds: InPlaceBounds, { files }: History, isHidden: IsHidden) {
  const { top, areas } = bounds;
  const differences: Difference[] = [];
  const [seen, unlisted] = [new Set<Name>(), new Set<Name>()];
  const folders = [...areas].flatMap(([name, area]) =>
    area === "saved" && hasPlainWay(top, childOf(name, "any")) ? [name] : [],
  );
  let [sinceTurn, count] = [0, files.size];
  for (const folder of folders) {
    const entries = entriesIn(top, folder);
    if (!entries) unlisted.add(folder);
    for (const { name, stats } of entries ?? []) {
      if (areas.has(name) || (!files.has(name) && ++count > MAX_KNOWN_FILES)) continue;
      const known = files.get(name) ?? newRecord(top, name, stats, isHidden);
      seen.add(name);
      if (known.kind ? known.mode === 0 : known.stamp !== stampOf(stats)) differences.push({ name, stats, known });
      if (stats.isDirectory() && !known.kind) folders.push(name);
    }
    sinceTurn += 1 + (entries?.length ?? 0);
    if (sinceTurn < ENTRIES_PER_TURN) continue;
    sinceTurn = 0;
    await nextTurn();
  }
  for (const [name, known] of files) {
    if (known.mode === 0 || seen.has(name) || areas.has(name) || areaOf(bounds, name) !== "saved") continue;
    if (!["", ...foldersAbove(name)].some((folder) => unlisted.has(folder)))
      differences.push({ name, stats: undefined, known });
  }
  return differences;
}

/** Like `differencesIn`, for one file and its parent folders. */
export function differencesAt(file: Name, bounds: InPlaceBounds, { files }: History, isHidden: IsHidden): Difference[] {
  const differences: Difference[] = [];
  for (const name of [...foldersAbove(file), file]) {
    if (bounds.areas.has(name) || areaOf(bounds, name) !== "saved") continue;
    const stats = entryAt(bounds.top, name)?.stats;
    const known = files.get(name) ?? (stats && newRecord(bounds.top, name, stats, isHidden));
    if (!known || known.kind) break;
    if (known.stamp !== (stats ? stampOf(stats) : "")) differences.push({ name, stats, known });
  }
  return differences;
}

function newRecord(top: string, name: Name, stats: Stats, isHidden: IsHidden): FileRecord {
  const isPrivate = lastPartOf(name) === ".git" || isHidden(name, stats.isDirectory());
  return { saved: 0, mode: 0, stamp: "", kind: isPrivate ? "private" : isCache(top, name) ? "cache" : undefined };
}
