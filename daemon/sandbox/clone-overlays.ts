/** Makes up for the ways in which an overlay differs from a copy. */
import { execFile } from "node:child_process";
import { opendirSync, rmdirSync, utimesSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { promisify } from "node:util";
import { shellWord } from "../../common/shell-word.ts";
import { inFolder } from "../policy/in-folder.ts";
import { type Overlay, recordFile } from "../policy/overlay-record.ts";
import type { CloneReach } from "../policy/own-folder.ts";
import { isFolder } from "../policy/real-path.ts";
import { programPath } from "../processes/programs.ts";
import { removeSync } from "../processes/remove.ts";
import type { Layer } from "./backend.ts";

const MAX_SEARCH_MS = 2000;
/** The file system's clock lags behind a process's. */
const CLOCK_LAG_MS = 20;

export function layersOf({ original, source }: CloneReach, overlays: Overlay[]): Layer[] {
  return overlays.map(({ path, store }) => ({ lower: join(original, path), store, target: join(source, path) }));
}

/**
 * Builds that the owner makes later show through an overlay. A tool that compares file times would mistake them for
 * builds of the clone's older sources, and run the owner's code. After such a build, this returns a shell line that
 * touches the clone's sources. Otherwise it returns "".
 */
export async function lineToOutdateBuilds(clone: CloneReach, overlays: Overlay[]): Promise<string> {
  const now = new Date(Date.now() - CLOCK_LAG_MS);
  const watched = overlays.filter(({ path, mayHoldBuilds }) => mayHoldBuilds && isFolder(join(clone.original, path)));
  const changed = await Promise.all(
    watched.map(({ path, store }) => hasNewer(join(clone.original, path), recordFile(store))),
  );
  if (!changed.includes(true)) return "";
  // The record's modification time marks the last check.
  for (const { store } of watched) utimesSync(recordFile(store), now, now);
  const sources = "git ls-files -z --recurse-submodules; git ls-files -z --others --exclude-standard";
  return `(cd ${shellWord(clone.path)} && { ${sources}; } | xargs -0 touch -c -h --) 2>/dev/null; `;
}

/** A folder that can't be searched in time counts as changed. */
function hasNewer(folder: string, reference: string): Promise<boolean> {
  const options = { env: { PATH: programPath() }, timeout: MAX_SEARCH_MS };
  return promisify(execFile)("find", [folder, "-cnewer", reference, "-print", "-quit"], options).then(
    ({ stdout }) => stdout !== "",
    () => true,
  );
}

/** What to tell a job that has failed, where an overlay may be the cause. `root` is where the keeper sees the overlays. */
export function explainOverlays(clone: CloneReach, overlays: Overlay[], root: string, output: string): string[] {
  const notes = overlays.flatMap(({ path, store }) => {
    const [folder, shown] = [join(clone.source, path), join(clone.path, path)];
    const isBusy = output
      .split("\n")
      .some((line) => /resource busy|EBUSY/i.test(line) && line.includes(basename(path)));
    try {
      if (!isEmpty(root + folder)) {
        return isBusy ? `Sandbox: ${shown} is a mount, so it can't be renamed. Remove it, or move what it holds.` : [];
      }
      if (!isBusy) {
        const remedy = "Stop your background jobs to see what they put there, or make your own.";
        return isEmpty(join(store, "upper"))
          ? `Sandbox: ${shown} is empty, because the owner has removed or replaced theirs. ${remedy}`
          : [];
      }
      // The job could empty the folder but not remove it. This also unmounts it, in every namespace.
      inFolder(dirname(folder), () => rmdirSync(basename(folder)));
      removeSync(recordFile(store));
      return `Sandbox: ${shown} was a mount, so the command could only empty it. It is now removed. Run the command again.`;
    } catch {
      // Another job has moved the folder, or has removed it first.
      return [];
    }
  });
  if (/cross-device link|EXDEV/i.test(output)) {
    notes.push(
      `Sandbox: in ${overlays.map(({ path }) => path).join(", ")}, a folder of the owner's can't be renamed in one step. \`mv\` copies it.`,
    );
  }
  return notes;
}

function isEmpty(folder: string): boolean {
  const listing = opendirSync(folder);
  try {
    return listing.readSync() === null;
  } finally {
    listing.closeSync();
  }
}
