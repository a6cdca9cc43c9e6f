/** Accepting a task activates the held (quarantined) autorun files that its review showed, if they haven't changed. */
import { existsSync, mkdirSync, readFileSync, renameSync } from "node:fs";
import { writePrivateFile } from "../../../common/atomic-write.ts";
import { messageOf } from "../../../common/problem.ts";
import { digestOf, type HeldFile, originOf, putBack } from "../../policy/held-files.ts";
import { onDisk } from "../../policy/raw-path.ts";
import { relativeName } from "../../policy/real-path.ts";
import { asText, type Name, parentOf, pathOf, statOf } from "../file-names.ts";
import type { Changes } from "./changes.ts";
import { inPlaceFiles } from "./history.ts";
import { isWithin, makeWay } from "./walk.ts";

export const nameIn = (top: string, path: string): Name =>
  Buffer.from(onDisk(relativeName(top, path))).toString("latin1");

export function sealHeld(own: string, files: HeldFile[]): void {
  const { held } = inPlaceFiles(own);
  if (files.length > 0 || existsSync(held)) writePrivateFile(held, JSON.stringify(files));
}

export function sealedHeld(own: string): HeldFile[] {
  const { held } = inPlaceFiles(own);
  return existsSync(held) ? JSON.parse(readFileSync(held, "utf8")) : [];
}

/**
 * Moves the held files back to where they take effect, and renames them in `sealed` so that undo finds them. Running it
 * again finishes an interrupted run.
 */
export function putInForce(top: string, own: string, sealed: Changes): { inForce: string[]; stillHeld: string[] } {
  const [inForce, stillHeld]: [string[], string[]] = [[], []];
  for (const { held, digest } of sealedHeld(own)) {
    const [from, to] = [nameIn(top, held), nameIn(top, originOf(held))];
    try {
      if (statOf(top, from)) {
        if (digestOf(held) !== digest) throw new Error("it has changed since the review");
        putBack(held);
        inForce.push(asText(to));
      } else if (digestOf(originOf(held)) !== digest) continue;
      renameChanges(sealed, inPlaceFiles(own).after, from, to);
    } catch (error) {
      stillHeld.push(`${asText(to)} (${messageOf(error).replaceAll(`${top}/`, "")})`);
    }
  }
  return { inForce, stillHeld };
}

function renameChanges(sealed: Changes, after: string, from: Name, to: Name): void {
  if (statOf(after, from)) {
    makeWay(after, to);
    mkdirSync(pathOf(after, parentOf(to)), { recursive: true });
    renameSync(pathOf(after, from), pathOf(after, to));
  }
  for (const list of ["changes", "folders"] as const) {
    for (const change of sealed[list])
      if (isWithin(change.name, from)) change.name = to + change.name.slice(from.length);
    sealed[list] = sealed[list].filter(({ name }) => !isWithin(name, parentOf(from)));
  }
}
