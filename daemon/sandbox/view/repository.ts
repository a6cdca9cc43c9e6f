/** The parts of a git repository that name programs, which the owner's own git would then run. */
import { closeSync, constants, existsSync, lstatSync, openSync, readdirSync, readSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { codeOf } from "../../../common/problem.ts";
import { onDisk } from "../../policy/raw-path.ts";
import { type Trace, trace } from "../../policy/trace.ts";

const MAX_POINTER_BYTES = 4096;
const MAX_MODULE_DEPTH = 8;

export interface Repository {
  /** Paths to protect. One that ends in "/" is a folder. */
  protect: string[];
  /** Folders that may hold more paths to protect, but couldn't be listed. */
  unlisted: string[];
  /** For a linked worktree, the repository that its commits go to. */
  shared?: string;
}

/**
 * `path` is a .git folder or file, or a bare repository. Calls that share `inspected` report each git folder once,
 * however many worktrees lead to it.
 */
export function inspectRepository(
  path: string,
  inspected = new Set<string>(),
  look: (path: string) => Trace = trace,
): Repository {
  const repository: Repository = { protect: [], unlisted: [] };
  const addOnce = (folder: string) => {
    if (!inspected.has(folder)) addGitFolder(repository, folder, 0);
    inspected.add(folder);
  };
  const { real, stats } = look(path);
  if (stats?.isDirectory()) addOnce(path);
  if (!stats?.isFile()) return repository;

  repository.protect.push(path);
  const own = pointerIn(real, "gitdir: ");
  if (!own) return repository;
  // A job can write a .git file that points anywhere, but it can't write the matching back pointer outside its
  // workspace.
  const isWorktree = basename(dirname(own)) === "worktrees" && pointerIn(join(own, "gitdir"), "") === real;
  const shared = dirname(dirname(own));
  if (isWorktree && ["HEAD", "objects"].every((name) => existsSync(join(shared, name)))) repository.shared = shared;
  addOnce(repository.shared ?? own);
  return repository;
}

/** The folder that has the settings of the repository whose .git folder or file is at `path`. */
export function gitFolderOf(path: string): string {
  const own = pointerIn(path, "gitdir: ");
  return own ? (pointerIn(join(own, "commondir"), "") ?? own) : path;
}

/** The git folder of the repository at `path`, and the one that has its settings and hooks. They differ for a worktree. */
export function gitFoldersOf(path: string, look: (path: string) => Trace): { own: string; common: string } {
  const own = (look(path).stats?.isFile() && pointerIn(look(path).real, "gitdir: ")) || path;
  const pointer = look(`${own}/commondir`);
  return { own, common: (pointer.stats && pointerIn(`${own}/commondir`, "")) || own };
}

function addGitFolder(repository: Repository, folder: string, depth: number): void {
  const names = list(repository, folder);
  if (names.includes("config")) {
    // Git would take its settings and hooks from wherever a "commondir" file points.
    repository.protect.push(...["config", "hooks/", "commondir", "config.worktree"].map((name) => `${folder}/${name}`));
    for (const name of names.includes("worktrees") ? list(repository, join(folder, "worktrees")) : []) {
      const worktree = join(folder, "worktrees", name);
      if (!list(repository, worktree).includes("commondir")) continue;
      repository.protect.push(join(worktree, "commondir"), join(worktree, "config.worktree"));
    }
  }
  // A submodule's name may have slashes in it.
  const inner = depth > 0 && !names.includes("objects") ? names : names.filter((name) => name === "modules");
  if (depth < MAX_MODULE_DEPTH) for (const name of inner) addGitFolder(repository, join(folder, name), depth + 1);
}

function list(repository: Repository, folder: string): string[] {
  try {
    return readdirSync(onDisk(folder));
  } catch (error) {
    if (codeOf(error) === "EACCES") repository.unlisted.push(folder);
    return [];
  }
}

/** The real path that a small file names. A job may have put anything in its place, a FIFO included. */
function pointerIn(file: string, prefix: string): string | undefined {
  let descriptor: number | undefined;
  try {
    if (!lstatSync(file).isFile()) return undefined;
    descriptor = openSync(file, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
    const bytes = Buffer.alloc(MAX_POINTER_BYTES);
    const text = bytes.toString("utf8", 0, readSync(descriptor, bytes)).trimEnd();
    if (!text.startsWith(prefix) || text.includes("\0")) return undefined;
    const { real, stats, blocked } = trace(resolve(dirname(file), text.slice(prefix.length)));
    return stats && !blocked ? real : undefined;
  } catch {
    // Git couldn't follow it either.
    return undefined;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
