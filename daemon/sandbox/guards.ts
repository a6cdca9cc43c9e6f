import { randomBytes } from "node:crypto";
import { chmodSync, lstatSync, readlinkSync, renameSync, statSync, symlinkSync } from "node:fs";
import { basename, dirname } from "node:path";
import { codeOf, messageOf } from "../../common/problem.ts";
import { inFolder } from "../policy/in-folder.ts";
import { explain, type Guard } from "./view/view.ts";

/**
 * Undoes what has happened at protected paths that no mount can cover, and says what it did. What it finds is renamed
 * and never removed, because it may be the owner's work.
 */
export function enforceGuards(guards: Guard[]): string[] {
  return guards.flatMap((guard) => {
    try {
      if (isIntact(guard.path, guard)) return [];
      const aside = inFolder(dirname(guard.path), () => restore(basename(guard.path), guard));
      const done = aside ? `What was put there has been renamed to ${aside}.` : "The link has been put back.";
      return `Sandbox: ${explain(guard.path, guard.why)}. ${done}`;
    } catch (error) {
      // Its folder is gone, and no job could have removed that.
      if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return [];
      return `Sandbox: ${guard.path} is protected, but couldn't be checked or put right (${messageOf(error)}).`;
    }
  });
}

function isIntact(path: string, { target }: Guard): boolean {
  const found = lstatSync(path, { throwIfNoEntry: false });
  return target === undefined ? !found : found?.isSymbolicLink() === true && readlinkSync(path) === target;
}

function restore(name: string, { target }: Guard): string | undefined {
  // The job may have made the folder read-only behind itself.
  const { mode } = statSync(".");
  if ((mode & 0o200) === 0) chmodSync(".", mode | 0o200);
  const aside = lstatSync(name, { throwIfNoEntry: false }) && `${name}.refused-${randomBytes(4).toString("hex")}`;
  if (aside) renameSync(name, aside);
  if (target !== undefined) symlinkSync(target, name);
  return aside;
}
