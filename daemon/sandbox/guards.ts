import { randomBytes } from "node:crypto";
import { chmodSync, lstatSync, readlinkSync, renameSync, statSync, symlinkSync } from "node:fs";
import { basename, dirname } from "node:path";
import { codeOf, messageOf } from "../../common/problem.ts";
import { inFolder } from "../policy/in-folder.ts";
import { trace } from "./view/trace.ts";
import { explain, type Guard } from "./view/view.ts";

/**
 * Undoes what has happened at protected paths that no mount can cover, and says what it did. What it finds is renamed
 * and never removed, because it may be the owner's work.
 */
export function enforceGuards(guards: Guard[]): string[] {
  return guards.flatMap((guard) => {
    try {
      if (isIntact(guard)) return [];
      // Where its folder was missing too, a job may have made that a link, and the link is what must go.
      const [link] = trace(dirname(guard.path)).links;
      const path = link?.path ?? guard.path;
      const aside = inFolder(dirname(path), () => restore(basename(path), link ? undefined : guard.target));
      const done = aside ? `What was put there has been renamed to ${aside}.` : "The link has been put back.";
      return `Sandbox: ${explain(guard.path, guard.why)}. ${done}`;
    } catch (error) {
      // Its folder is gone, and no job could have removed that.
      if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return [];
      return `Sandbox: ${guard.path} is protected, but couldn't be checked or put right (${messageOf(error)}).`;
    }
  });
}

function isIntact({ path, target }: Guard): boolean {
  const found = lstatSync(path, { throwIfNoEntry: false });
  return target === undefined ? !found : found?.isSymbolicLink() === true && readlinkSync(path) === target;
}

function restore(name: string, target: string | undefined): string | undefined {
  // The job may have made the folder read-only behind itself.
  const { mode } = statSync(".");
  if ((mode & 0o200) === 0) chmodSync(".", mode | 0o200);
  const aside = lstatSync(name, { throwIfNoEntry: false }) && `${name}.refused-${randomBytes(4).toString("hex")}`;
  if (aside) renameSync(name, aside);
  if (target !== undefined) symlinkSync(target, name);
  return aside;
}
