/** The parts of a view that differ for a job that sees no workspaces, but only its scope's folder or a clone in it. */
import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { overlaysOf } from "../../policy/overlay-record.ts";
import type { CloneReach, JobReach } from "../../policy/own-folder.ts";
import { contains } from "../../policy/real-path.ts";
import { type Trace, trace } from "../../policy/trace.ts";
import type { ViewBuilder } from "./view-builder.ts";

/** The few folders of the workspaces that such a job does see. Only these need a search for hidden files. */
export interface WorkspaceParts {
  /** Other projects, which are read-only. */
  readable: Trace[];
  /** The owner's ignored folders that show through the clone. */
  overlaid: string[];
}

export function workspacePartsOf({ clone, ownFolder }: JobReach, roots: Trace[]): WorkspaceParts {
  if (!clone || !ownFolder) return { readable: [], overlaid: [] };
  const inWorkspace = ({ real, stats }: Trace) => stats && roots.some((root) => contains(root.real, real));
  // Skip a read-only folder if the owner has moved the checkout out of it, because the clone would have no mount point.
  const leavesRoom = ({ real }: Trace) => !contains(real, clone.path) || existsSync(clone.path);
  return {
    readable: clone.readable
      .map((path) => trace(path))
      .filter(inWorkspace)
      .filter(leavesRoom),
    overlaid: overlaysOf(ownFolder).map(({ path }) => join(clone.original, path)),
  };
}

/** Must come before anything is hidden. `closed` are the paths that will be hidden: a grant beneath one would reopen it. */
export function grantParts(view: ViewBuilder, parts: WorkspaceParts, roots: Trace[], closed: string[]): void {
  for (const root of roots) view.addLinks(root);
  for (const found of parts.readable) {
    if (!closed.some((path) => contains(path, found.real))) view.grant(found, "read", "spared");
  }
  // Granted only so that the hidden files in them get rules. The clone later replaces these grants.
  for (const path of parts.overlaid) view.grant(view.trace(path), "read", "spared");
}

/** Must come after all grants. It matters where a workspace lies in a folder that every job reads, such as /usr. */
export function hideWorkspaces(view: ViewBuilder, parts: WorkspaceParts, roots: Trace[]): void {
  const isAskedFor = (root: string) => parts.readable.some(({ real }) => contains(real, root));
  for (const { real } of roots) if (!isAskedFor(real)) view.hide(real, "elsewhere");
}

/** Follows a path as a clone's job would. `root` is where the keeper sees the clone's overlays. */
export function traceInClone(asked: string, clone: CloneReach, root: string): Trace & { location: string } {
  const locate = (path: string) => {
    if (contains(clone.path, path)) return root + join(clone.source, relative(clone.path, path));
    // The folders above the owner's checkout exist for the job, even if the owner has moved them.
    return contains(path, clone.path) && !existsSync(path) ? "/" : path;
  };
  const found = trace(asked, undefined, locate);
  return { ...found, location: locate(found.real) };
}
