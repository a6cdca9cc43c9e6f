/** The changes in the owner's folder that are, or may be, the task's. */
import { closeSync, constants, openSync, readlinkSync, readSync } from "node:fs";
import type { FolderOrder } from "../../../common/gen/farhand/v1/folder_pb.ts";
import type { InPlaceBounds } from "../../policy/in-place-bounds.ts";
import { isReadable } from "../checkpoint.ts";
import { fileAt } from "../copy.ts";
import { type Name, pathOf } from "../file-names.ts";
import { hiddenIn } from "../hidden.ts";
import { attribute } from "./authors.ts";
import { differencesIn, MAX_KNOWN_FILES } from "./differences.ts";
import { isHistoryDamaged, movedBranches } from "./git-history.ts";
import { inPlaceFiles, isFolderMode, readHistory } from "./history.ts";
import { foldersAbove } from "./walk.ts";

const CHUNK_BYTES = 2 ** 16;

export interface Change {
  name: Name;
  /** A cache is a change only if it was removed, and the checkout's history only if git can no longer read it. */
  kind: "file" | "folder" | "cache" | "history";
  /** The file's type and mode before and after the change. Zero means that it is missing. */
  before: number;
  after: number;
  /** The stamp of the task's version. See `stampOf` in history.ts. */
  stamp: string;
  isUnsure: boolean;
  /** An earlier version, which may hold edits of the owner's, has been copied aside. */
  hasVersions?: boolean | undefined;
  /** An undo took it out along with edits that the owner had made after the task. */
  hasLaterEdits?: boolean;
  /** "moving" lasts from just before an undo or apply changes the file until just after. */
  state: "in" | "moving" | "out";
}

export interface Changes {
  changes: Change[];
  /** The folders that were made or removed along with the changes inside them. */
  folders: Change[];
  /** Caches that were removed, and that the checkpoint doesn't have. */
  lostCaches: Name[];
  movedBranches: string[];
  isIncomplete: boolean;
}

export async function findChanges(bounds: InPlaceBounds, order: FolderOrder): Promise<Changes> {
  const { top } = bounds;
  const stored = inPlaceFiles(order.own);
  const [history, isHidden] = [readHistory(order.own), hiddenIn(top, order)];
  const differences = await differencesIn(bounds, history, isHidden);
  for (const [name, record] of attribute(top, differences, history.running)) history.files.set(name, record);

  const [all, lostCaches]: [Change[], Name[]] = [[], []];
  for (const [name, { saved, mode, stamp, by, kind, copied }] of history.files) {
    if (!by || by === "owner" || kind === "private" || isHidden(name, isFolderMode(mode || saved))) continue;
    const hasVersions = by === "unsure" && copied?.some((version) => version !== stamp);
    const add = (kind: Change["kind"], before: number, after: number) =>
      all.push({ name, kind, before, after, stamp, isUnsure: by === "unsure", hasVersions, state: "in" });
    if (kind === "cache") {
      if (mode === 0 && saved) add("cache", saved, 0);
      else if (mode === 0) lostCaches.push(name);
      continue;
    }
    const [folderBefore, folderAfter] = [isFolderMode(saved) ? saved : 0, isFolderMode(mode) ? mode : 0];
    const [before, after] = [saved - folderBefore, mode - folderAfter];
    if (folderBefore !== folderAfter) add("folder", folderBefore, folderAfter);
    // A file that is back to its original is still listed if that removed an edit of the owner's.
    if (
      hasVersions ||
      before !== after ||
      (before && !(isReadable(top, name) && isSameEntry(stored.before, top, name)))
    )
      add("file", before, after);
  }

  if (await isHistoryDamaged(order.own, top))
    all.push({
      name: ".git",
      kind: "history",
      before: constants.S_IFDIR,
      after: 0,
      stamp: "",
      isUnsure: false,
      state: "in",
    });

  all.sort((a, b) => (a.name < b.name ? -1 : 1));
  const above = new Set(all.flatMap(({ name }) => foldersAbove(name)));
  const isImplied = ({ name, kind, before, after }: Change) =>
    kind === "folder" && !(before && after) && above.has(name);
  return {
    changes: all.filter((change) => !isImplied(change)),
    folders: all.filter(isImplied),
    lostCaches,
    movedBranches: await movedBranches(order.own, top),
    isIncomplete: history.files.size >= MAX_KNOWN_FILES,
  };
}

/** Whether `name` is the same in both trees: a file with the same bytes and mode, the same link, or absent. */
export function isSameEntry(one: string, other: string, name: Name): boolean {
  const [first, second] = [fileAt(one, name), fileAt(other, name)];
  if (!first || !second) return first === second;
  if (first.size !== second.size || first.mode !== second.mode) return false;
  const [here, there] = [pathOf(one, name), pathOf(other, name)];
  if (first.isSymbolicLink()) return readlinkSync(here, "buffer").equals(readlinkSync(there, "buffer"));
  const [left, right] = [openSync(here, "r"), openSync(there, "r")];
  try {
    const [a, b] = [Buffer.alloc(CHUNK_BYTES), Buffer.alloc(CHUNK_BYTES)];
    for (;;) {
      const length = readSync(left, a);
      if (length !== readSync(right, b) || a.compare(b, 0, length, 0, length) !== 0) return false;
      if (length === 0) return true;
    }
  } finally {
    closeSync(left);
    closeSync(right);
  }
}
