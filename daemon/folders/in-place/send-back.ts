/** Carries what the owner has undone or applied over into the next round of a task that they send back. */
import { fileAt } from "../copy.ts";
import type { Name } from "../file-names.ts";
import { type Change, isSameEntry } from "./changes.ts";
import { addToHistory, type FileRecord, inPlaceFiles, isFolderMode, readHistory, stampOf } from "./history.ts";
import { keepVersion } from "./versions.ts";

/**
 * Keeps a copy of the undone versions. The next round overwrites them, and one may be the only copy of an owner's edit.
 */
export async function keepUndone(own: string, changes: Change[]): Promise<void> {
  for (const { name, kind, state } of changes) {
    if (kind === "file" && state !== "in") await keepVersion(own, inPlaceFiles(own).after, name, "undone");
  }
}

/** Records what an undo or an apply wrote. Otherwise the keeper would mistake it for the owner's edit. */
export function recordMoves(own: string, top: string, changes: Change[]): void {
  const stored = inPlaceFiles(own);
  const history = readHistory(own);
  const files: [Name, FileRecord][] = [];
  for (const change of changes.filter(({ kind, state }) => kind === "file" && state !== "moving")) {
    const { name } = change;
    const side = change.state === "out" ? "before" : "after";
    const [record, now] = [history.files.get(name), fileAt(top, name)];
    if (!record || isFolderMode(record.saved) || isFolderMode(record.mode)) continue;
    if (change[side] ? !now || !isSameEntry(stored[side], top, name) : now) continue;
    const seen = { ...record, mode: now?.mode ?? 0, stamp: now ? stampOf(now) : "" };
    if (side === "before") files.push([name, { ...seen, by: "task", copied: undefined }]);
    else files.push([name, { ...seen, by: change.isUnsure || change.hasLaterEdits ? "unsure" : "task" }]);
  }
  addToHistory(own, { files });
}
