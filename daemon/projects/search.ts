/** Finds the projects in the workspaces: repositories, folders with a manifest, and the folders at a workspace's top. */
import { lstatSync } from "node:fs";
import { basename, join, relative, sep } from "node:path";
import { MAX_PROJECT_PATH_BYTES, MAX_PROJECTS } from "../../common/limits.ts";
import { hasHiddenName, hiddenTest } from "../policy/hidden-names.ts";
import { hasRawBytes } from "../policy/raw-path.ts";
import { contains } from "../policy/real-path.ts";
import { FolderLister } from "../sandbox/view/folder-listing.ts";

const MAX_DEPTH = 5;
const MAX_FOLDERS = 30_000;
const MAX_SEARCH_MS = 20_000;
/** Linux shares a few thousand watches among all of a user's programs. */
const MAX_WATCHED = 256;
const MANIFESTS = [
  "package.json",
  "pyproject.toml",
  "Cargo.toml",
  "go.mod",
  "pom.xml",
  "build.gradle",
  "Gemfile",
  "Makefile",
];
/** On macOS and Windows, programs keep their data here, and it changes all day. */
const HOME_DATA = ["Library", "AppData"];
/** Files that git rewrites when a repository is used. A linked worktree lacks them, because its `.git` is a file. */
const SIGNS_OF_USE = [".git/index", ".git/HEAD", ".git/logs/HEAD"];

export interface Search {
  /** All of these are real paths. */
  workspaces: string[];
  closed: string[];
  userHome: string;
  hidden: string[];
}

export interface Found {
  projects: { workspace: string; folder: string }[];
  /** Where a new project may appear, the shallowest first. */
  watched: string[];
}

export function findProjects({ workspaces, closed, userHome, hidden }: Search): Found {
  const isHidden = hiddenTest(hidden);
  const queue = [...new Set(workspaces)].flatMap((root) => {
    const lister = new FolderLister({
      root,
      isHidden,
      userHome,
      skipped: [...closed, ...HOME_DATA.map((name) => join(userHome, name))],
    });
    // A nested workspace gets its own search. Whatever the outer workspace hides is hidden in it too.
    const outer = workspaces.filter((other) => other !== root && contains(other, root));
    return { root, outer, lister, path: root, depth: 0, isInProject: false };
  });
  const found: { root: string; path: string; isCode: boolean; usedAt: number }[] = [];
  const [watched, offLimits, began] = [[] as string[], [...closed], performance.now()];

  for (const folder of queue) {
    if (performance.now() - began > MAX_SEARCH_MS) break;
    const { root, outer, lister, path, depth, isInProject } = folder;
    if (outer.some((other) => hasHiddenName(isHidden, [other], path, true))) continue;
    const isRepository = modifiedAt(join(path, ".git")) > 0;
    // A repository is not entered, unless it is a whole workspace.
    const { findings, children } = isRepository && depth > 0 ? lister.lookUp(path, []) : lister.list(path);
    for (const { kind, path: at } of findings) if (kind === "state" || kind === "unlisted") offLimits.push(at);
    const isCode = isRepository || (!isInProject && MANIFESTS.some((name) => modifiedAt(join(path, name)) > 0));
    if (isCode || (depth === 1 && !isInProject)) {
      const usedAt = Math.max(
        ...["", ...(isRepository ? SIGNS_OF_USE : [])].map((name) => modifiedAt(join(path, name))),
      );
      found.push({ root, path, isCode, usedAt });
    }
    if ((isRepository && depth > 0) || findings.some(({ kind, path: at }) => kind === "git" && at === path)) continue;
    if (!isInProject) watched.push(path);
    for (const child of depth < MAX_DEPTH ? children : []) {
      const isNameable = !hasRawBytes(child) && Buffer.byteLength(child) <= MAX_PROJECT_PATH_BYTES;
      if (!isNameable || basename(child).startsWith(".") || workspaces.includes(child) || queue.length >= MAX_FOLDERS)
        continue;
      // A stray manifest or a repository of dot files doesn't make the home folder one project.
      queue.push({
        ...folder,
        path: child,
        depth: depth + 1,
        isInProject: isInProject || (isCode && path !== userHome),
      });
    }
  }

  const isOpen = (path: string) => !offLimits.some((folder) => contains(folder, path));
  const projects = found
    .filter(({ path }) => isOpen(path))
    .sort((one, other) => Number(other.isCode) - Number(one.isCode) || other.usedAt - one.usedAt)
    .slice(0, MAX_PROJECTS)
    .map(({ root, path }) => ({ workspace: root, folder: relative(root, path).replaceAll(sep, "/") }));
  // On Windows, a watch keeps the folders above it from being renamed.
  const watchable = watched.filter(
    (path) => isOpen(path) && (process.platform !== "win32" || workspaces.includes(path)),
  );
  return { projects, watched: watchable.slice(0, MAX_WATCHED) };
}

/** Zero if there is no such entry, or it is out of reach. */
function modifiedAt(path: string): number {
  try {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    return stats ? Math.max(stats.mtimeMs, 1) : 0;
  } catch {
    return 0;
  }
}
