import { existsSync } from "node:fs";
import { Problem } from "../../common/problem.ts";
import type { CloneReach } from "../policy/own-folder.ts";
import { contains } from "../policy/real-path.ts";
import { type Bounds, refusalOf } from "./refusals.ts";
import { traceInClone } from "./view/clone-view.ts";
import { ruleAt, type View } from "./view/view.ts";

/** A job that the rules forbid, as opposed to one that went wrong. */
export class Denial extends Problem {}

export interface PermittedFile {
  /** Its real path, as the job sees it. */
  path: string;
  /** Where the keeper finds it. */
  location: string;
}

/** `root` is where the keeper sees the clone's overlays. */
export function locateInClone(asked: string, clone: CloneReach, root: string): PermittedFile {
  const { real, blocked, location } = traceInClone(asked, clone, root);
  if (blocked) throw new Problem(`Can't follow the path ${asked}: ${real} can't be entered.`);
  return { path: real, location };
}

/** Matches by name, so it also covers a repository that doesn't exist yet. */
const isInGitSettings = (path: string) => /[/\\]\.git([/\\](config|commondir|hooks[/\\].*))?$/is.test(path);

/**
 * Restricts a file job to the view that a command would get. Unlike a mount, this also covers paths that don't exist
 * yet.
 */
export function requireAccess(file: PermittedFile, access: "read" | "write", view: View, bounds: Bounds): void {
  const { path, location } = file;
  const refuse = (why: Parameters<typeof refusalOf>[1]) => new Denial(refusalOf(path, why));
  const rule = ruleAt(view.rules, path);
  if (!rule) throw refuse(bounds.inWorkspace(path) && bounds.clone ? "elsewhere" : "outside");
  if (rule.access === "hidden") throw refuse(rule.why);
  if (bounds.clone && contains(bounds.clone.path, path)) {
    // A clone holds none of the owner's hidden files, so one with such a name is the task's own.
    if (access === "read" && !existsSync(location) && bounds.isWithheld(path)) throw refuse("withheld");
  } else if (bounds.hasHiddenName(path)) {
    throw refuse("secret");
  }
  if (access === "read") return;
  // On a disk that folds case, a missing file can be made under any spelling.
  const guard = view.guards.find((guard) => contains(guard.path.toLowerCase(), path.toLowerCase()));
  const why = rule.access === "read" ? rule.why : guard?.why;
  if (why) throw refuse(why);
  const isNamed = view.autorun?.missing.some((missing) => contains(missing.toLowerCase(), path.toLowerCase()));
  if (isNamed || (view.autorun && (bounds.hasAutorunName(path) || isInGitSettings(path)))) throw refuse("autorun");
}
