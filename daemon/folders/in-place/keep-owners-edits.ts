import { Problem } from "../../../common/problem.ts";
import { areaOf, type InPlaceBounds, MAX_LARGE_AREAS, writeBounds } from "../../policy/in-place-bounds.ts";
import { type Name, parentOf, statOf } from "../file-names.ts";
import { changedBy } from "./authors.ts";
import { copyOut } from "./copy-out.ts";
import type { Difference } from "./differences.ts";
import { type FileRecord, inPlaceFiles, withCopy } from "./history.ts";
import { keepVersion } from "./versions.ts";
import { lastPartOf } from "./walk.ts";

/** The most that one scan copies. A file that doesn't fit becomes read-only to jobs. */
const MAX_BYTES = 256 * 2 ** 20;

/** Copies the owner's own edits so that undo keeps them. Returns the files' new records. */
export async function keepOwnersEdits(own: string, bounds: InPlaceBounds, differences: Difference[]) {
  const { top, areas, gitFolder } = bounds;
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
    const copy = () => (isShared ? keepVersion(own, top, name, "owner") : copyOut(top, name, inPlaceFiles(own).before));
    if (needsCopy && !(fits && (await copy()))) {
      if (statOf(top, name)) areas.set(name, "large");
      records.push([name, record]);
      continue;
    }
    if (needsCopy) room -= stats.size;
    if (isShared)
      records.push([name, needsCopy ? { ...record, copied: withCopy(record.copied, record.stamp) } : record]);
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
