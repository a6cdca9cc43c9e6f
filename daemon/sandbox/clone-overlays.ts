/** An overlay differs from a copy in two ways that a build would notice. This makes up for both. */
import { lstatSync, opendirSync, rmdirSync, rmSync, statSync, utimesSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { shellWord } from "../../common/shell-word.ts";
import { inFolder } from "../policy/in-folder.ts";
import { type Overlay, recordFile } from "../policy/overlay-record.ts";
import type { CloneReach } from "../policy/own-folder.ts";
import type { Layer } from "./backend.ts";

export function layersOf({ original, source }: CloneReach, overlays: Overlay[]): Layer[] {
  return overlays.map(({ path, store }) => ({ lower: join(original, path), store, target: join(source, path) }));
}

/**
 * What the owner builds later shows through an overlay. A tool that goes by times would take it for the build of the
 * clone's older sources, and run the owner's code. So after such a build, this gives a shell line that makes the
 * clone's sources newer. Otherwise it gives an empty text.
 */
export function lineToOutdateBuilds(clone: CloneReach, overlays: Overlay[]): string {
  const rebuilt = overlays.filter(({ path, store, watched }) => {
    const lastLook = statSync(recordFile(store)).mtimeMs;
    return watched.some((folder) => changeTime(join(clone.original, path, folder)) >= lastLook);
  });
  if (rebuilt.length === 0) return "";
  // A moment back, because the file system's clock lags behind the process's.
  const now = new Date(Date.now() - 20);
  for (const { store } of rebuilt) utimesSync(recordFile(store), now, now);
  const sources = "git ls-files -z --recurse-submodules; git ls-files -z --others --exclude-standard";
  return `(cd ${shellWord(clone.path)} && { ${sources}; } | xargs -0 touch -c -h --) 2>/dev/null; `;
}

function changeTime(path: string): number {
  try {
    return lstatSync(path).ctimeMs;
  } catch {
    // A folder that is gone holds no build. Its parent has changed, too.
    return 0;
  }
}

/**
 * A job can empty an overlay, but can't remove the folder that it is mounted on. This finishes the removal, and from
 * then on that name is the clone's own. `root` is where the keeper sees the overlays. Returns what to tell the job.
 */
export function removeEmptiedOverlays(clone: CloneReach, overlays: Overlay[], root: string): string[] {
  return overlays.flatMap(({ path, store }) => {
    const folder = join(clone.source, path);
    try {
      if (!isEmpty(root + folder)) return [];
      // This also unmounts it, in every namespace.
      inFolder(dirname(folder), () => rmdirSync(basename(folder)));
      rmSync(recordFile(store));
    } catch {
      // Another job has moved the folder, or has removed it first.
      return [];
    }
    return `Sandbox: ${join(clone.path, path)} was a mount, so the command could only empty it. It is now removed. Run the command again.`;
  });
}

function isEmpty(folder: string): boolean {
  const listing = opendirSync(folder);
  try {
    return listing.readSync() === null;
  } finally {
    listing.closeSync();
  }
}
