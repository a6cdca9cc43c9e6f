import type { JobReach } from "../../policy/own-folder.ts";
import type { Policy } from "../../policy/policy.ts";
import { contains } from "../../policy/real-path.ts";
import { trace } from "../../policy/trace.ts";

/** Each takes two variables of the job's environment. */
const MAX_FOLDERS = 200;

/**
 * The folders whose repositories a job is meant to commit in, as it sees them. `writable` adds those outside the
 * workspaces, such as the repository of a linked worktree.
 */
export function workFoldersOf(reach: JobReach, { workspaces }: Policy, writable: { path: string }[]): string[] {
  if (reach.clone) return [reach.clone.path];
  const main = [
    ...(reach.ownFolder ? [reach.ownFolder] : []),
    ...(reach.workspaces ? [] : workspaces.map((path) => trace(path).real)),
  ];
  const others = writable.map(({ path }) => path).filter((path) => !main.some((folder) => contains(folder, path)));
  return [...main, ...others].slice(0, MAX_FOLDERS);
}
