import { isRoot } from "./policy.ts";
import { contains } from "./real-path.ts";
import { type Trace, trace } from "./trace.ts";

/**
 * Where the workspaces really are. One that is reached through a link in a workspace, or in `alsoWritable`, is left out:
 * a job could point that link at any folder.
 */
export function workspaceRoots(workspaces: string[], alsoWritable: string[] = []): Trace[] {
  const found = workspaces.map((workspace) => trace(workspace));
  const writable = [...found, ...alsoWritable.map((path) => trace(path))].filter(({ real }) => !isRoot(real));
  return found.filter((root) => {
    const steered = root.links.some(({ path }) => writable.some(({ real }) => contains(real, path)));
    return root.stats?.isDirectory() && !root.blocked && !steered && !isRoot(root.real);
  });
}
