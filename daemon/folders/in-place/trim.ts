/** A task may await review for months. Meanwhile its checkpoint keeps only the files that it changed. */
import { removeSync } from "../../processes/remove.ts";
import { isReadable } from "../checkpoint.ts";
import { copyBetween, fileAt } from "../copy.ts";
import { type Name, pathOf, statOf } from "../file-names.ts";
import { addToHistory, type FileRecord, inPlaceFiles, isFolderMode, readHistory, stampOf } from "./history.ts";

export function trimCheckpoint(own: string, changed: Set<Name>): void {
  const { before } = inPlaceFiles(own);
  for (const [name, { saved, by, kind }] of readHistory(own).files) {
    if (by || changed.has(name) || !saved || (isFolderMode(saved) && !kind)) continue;
    if (statOf(before, name)) removeSync(pathOf(before, name), { recursive: true });
  }
}

/** For a task that is sent back. The files that were trimmed are saved again, as they are now. */
export function refillCheckpoint(own: string, top: string): void {
  const { before } = inPlaceFiles(own);
  const files: [Name, FileRecord][] = [];
  for (const [name, record] of readHistory(own).files) {
    const { saved, by, kind } = record;
    if (by || !saved || (isFolderMode(saved) && !kind)) continue;
    const [now, copy] = [fileAt(top, name), statOf(before, name)];
    // A crash may have cut a copy short.
    if (copy && !(now && copy.size !== now.size && stampOf(now) === record.stamp)) continue;
    if (kind || !now || !isReadable(top, name)) files.push([name, { ...record, saved: 0 }]);
    else {
      copyBetween(top, before, name);
      files.push([name, { saved: now.mode, mode: now.mode, stamp: stampOf(now) }]);
    }
  }
  addToHistory(own, { files });
}
