import { homedir } from "node:os";
import { resolve } from "node:path";
import { Problem } from "../../common/problem.ts";
import { makeStateFolder, type StatePaths, statePaths } from "../jobs/state-folder.ts";
import { expandHome, isRoot } from "../policy/policy.ts";
import { draftPolicy } from "../policy/policy-text.ts";
import { contains, isFolder, realPath } from "../policy/real-path.ts";

export function addWorkspace(dir: string, options: { default?: boolean }): void {
  const paths = statePaths();
  const workspace = checkedWorkspace(dir, paths);
  makeStateFolder(paths);
  const draft = draftPolicy(paths.policy, { addWorkspaces: [workspace], asDefault: options.default });
  draft.save();
  console.log(`${workspace} is ${draft.policy.workspaces[0] === workspace ? "the default" : "a"} workspace.`);
}

/** Returns the absolute path of a folder that can be a workspace, or throws. Warns if it covers the home folder. */
export function checkedWorkspace(dir: string, paths: StatePaths): string {
  const workspace = resolve(expandHome(dir));
  const remedy = "Name the folder that holds your projects, such as ~/code.";
  if (!dir || !isFolder(workspace)) throw new Problem(`The workspace "${dir}" is not an existing folder.`, remedy);
  const real = realPath(workspace);
  if (isRoot(real)) throw new Problem("The root folder can't be a workspace.", remedy);
  if (contains(realPath(paths.home), real)) {
    throw new Problem(`${workspace} is inside Farhand's own state (${paths.home}), which no job may touch.`, remedy);
  }
  if (contains(real, realPath(homedir()))) {
    console.error(`Warning: ${workspace} covers your whole home folder, with its keys. A narrower workspace is safer.`);
  }
  return workspace;
}
