import { realpathSync } from "node:fs";
import { isRoot } from "./policy.ts";
import { contains } from "./real-path.ts";
import { type Trace, trace } from "./trace.ts";

/**
 * Resolves the workspaces to real paths. It leaves out a workspace that is reached through a link inside a workspace or
 * inside `alsoWritable`, because a job could point that link at any folder.
 */
export function workspaceRoots(workspaces: string[], alsoWritable: string[] = []): Trace[] {
  const found = workspaces.map((workspace) => asSpelledOnDisk(trace(workspace)));
  const writable = [...found, ...alsoWritable.map((path) => trace(path))].filter(({ real }) => !isRoot(real));
  return found.filter((root) => {
    const steered = root.links.some(({ path }) => writable.some(({ real }) => contains(real, path)));
    return root.stats?.isDirectory() && !root.blocked && !steered && !isRoot(root.real);
  });
}

/** On macOS `~/code` opens `~/Code`, but a job's real paths have the disk's spelling, and are compared as text. */
function asSpelledOnDisk(root: Trace): Trace {
  if (process.platform !== "darwin" || !root.stats || root.blocked) return root;
  try {
    const spelled = realpathSync.native(root.real);
    // Any other difference means that part of the path has just become a link.
    const fold = (path: string) => path.normalize().toLowerCase();
    return fold(spelled) === fold(root.real) ? { ...root, real: spelled } : root;
  } catch {
    // It has just gone, and the job will say so.
    return root;
  }
}
