import { lstatSync, readdirSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { Problem } from "../../common/problem.ts";
import { statePaths } from "../jobs/state-folder.ts";
import { HELD_FOLDER } from "../policy/autorun-files.ts";
import { approve, digestOf, HELD_ENDING, isHeld, originOf, putBack } from "../policy/held-files.ts";
import { isFolder, realPath } from "../policy/real-path.ts";

export function putBackFiles(paths: string[]): void {
  for (const held of new Set(paths.map(heldAt))) {
    const digest = digestOf(held);
    if (digest) approve(statePaths().folder, [{ held, digest }]);
    putBack(held);
    console.log(`${JSON.stringify(originOf(held))} is back in force.`);
  }
}

/** Takes the path where a file was, or the one where it is held. */
function heldAt(given: string): string {
  const [folder, name] = [realPath(dirname(resolve(given))), basename(resolve(given))];
  const holders = isFolder(folder) ? readdirSync(folder).filter((each) => each.startsWith(HELD_FOLDER)) : [];
  const candidates = isHeld(join(folder, name))
    ? [join(folder, name)]
    : holders.map((holder) => join(folder, holder, name + HELD_ENDING));
  const [held, ...others] = candidates.filter(
    (path) => isFolder(dirname(path)) && lstatSync(path, { throwIfNoEntry: false }),
  );
  if (!held)
    throw new Problem(
      `No file is held for ${given}.`,
      `Held files are in folders whose names start with ${HELD_FOLDER}.`,
    );
  if (others.length === 0) return held;
  const list = [held, ...others].map((path) => JSON.stringify(path)).join(", ");
  throw new Problem(`Several versions of ${given} are held: ${list}.`, "Name the one that you want.");
}
