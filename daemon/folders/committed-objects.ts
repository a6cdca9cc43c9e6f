/**
 * The git objects of a committed-only clone, which gets none of the owner's uncommitted work. The owner's object folder
 * also holds their stashes, staged files and dropped commits. So such a clone borrows from packs that are made for it.
 */
import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { contains, isFolder, realPath } from "../policy/real-path.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { lines, shareObjects } from "./git.ts";
import type { Original } from "./original.ts";
import { objectFoldersOf, openRepository, repositoriesIn } from "./repository.ts";

export const committedObjects = (checkpoint: Checkpoint) => join(checkpoint.file("committed"), "objects");

/** The owner's commits that the clone's branches and tags were given. */
export const knownCommits = (checkpoint: Checkpoint) =>
  checkpoint
    .read("known")
    .toString()
    .match(/[\da-f]+/g) ?? [];

/** Packs every object that is reachable from `wanted` but not from `present`. */
export async function packCommitted(
  { repository, settings }: Original,
  checkpoint: Checkpoint,
  wanted: string[],
  present: string[] = [],
): Promise<void> {
  const folder = committedObjects(checkpoint);
  const stem = join(folder, "pack", "pack");
  mkdirSync(join(folder, "pack"), { recursive: true });
  shareObjects([folder]);
  // Git first writes a pack in its own object folder, and the owner's is read-only.
  const env = { GIT_OBJECT_DIRECTORY: folder };
  const isPartial = settings.own.some(([key]) => key.endsWith(".promisor") || key === "extensions.partialclone");
  const flags = ["-q", "--revs", "--non-empty", "--delta-base-offset", ...(isPartial ? ["--missing=allow-any"] : [])];
  // A garbage collection may have removed a commit that was known.
  const existing = async (names: string[]) => {
    const options = { input: names.map((name) => `${name}\n`).join("") };
    const found = await lines(repository.git(["cat-file", "--batch-check=%(objectname)"], options));
    return found.filter((answer) => !answer.endsWith(" missing"));
  };
  const [tips, ends] = await Promise.all([existing(wanted), existing(present)]);
  const input = [...tips, ...ends.map((object) => `^${object}`)].map((entry) => `${entry}\n`).join("");
  const packs = await lines(repository.git(["pack-objects", ...flags, stem], { input, env }));
  // This tells git that the remote has what the pack lacks.
  for (const pack of isPartial ? packs : []) writeFileSync(`${stem}-${pack}.promisor`, "");
}

export const wasGiven = (checkpoint: Checkpoint) => existsSync(committedObjects(checkpoint));

/**
 * Whether the git data of every repository in the clone is inside the scope's folder. A task can point its repository
 * at any other one, and git would follow that pointer while the workspaces are visible.
 */
export async function isSelfContained(own: string, cloneTop: string): Promise<boolean> {
  const isOwnFile = (path: string) => contains(own, realPath(path)) && !isFolder(path);
  const leadsOut = (folder: string) =>
    readdirSync(folder, { recursive: true, withFileTypes: true }).some(
      (entry) => entry.isSymbolicLink() && !isOwnFile(join(entry.parentPath, entry.name)),
    );
  try {
    for (const inner of await repositoriesIn(cloneTop)) {
      const repository = await openRepository(join(cloneTop, inner));
      const gitFolders = [...new Set([repository.gitFolder, repository.commonFolder])];
      const isInside = [...gitFolders, ...objectFoldersOf(repository)].every((folder) => contains(own, folder));
      if (!isInside || gitFolders.some(leadsOut)) return false;
    }
    return true;
  } catch {
    // Git can't read one of the repositories, so there is no telling where it leads.
    return false;
  }
}
