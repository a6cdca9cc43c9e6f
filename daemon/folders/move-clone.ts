/** Puts the result of a merge into a clone. */
import { copyObjects } from "./commits.ts";
import { copyBetween, fileAt, removeFile } from "./copy.ts";
import { type Name, nameList, namesIn, statOf } from "./file-names.ts";
import { withholdContents } from "./hidden.ts";
import { isOutsideSparse, type Meeting } from "./meeting.ts";
import { scratchFolder } from "./raw-git.ts";
import { indexOf, type Repository } from "./repository.ts";
import { isSubmodule } from "./trees.ts";

/**
 * Moves the clone's branch and index to a commit, and leaves its files alone. `present` is a commit that the clone
 * already has, or an empty string.
 */
export async function moveHead(meeting: Meeting, clone: Repository, head: string, present: string): Promise<void> {
  await copyObjects(clone.git, [head], present ? [present] : []);
  await clone.git(["update-ref", "HEAD", head]);
  await clone.git(["read-tree", "--reset", head]);
  await withhold(meeting, clone);
}

/** Changes the files at `top` from one tree to another. */
export async function writeFiles(meeting: Meeting, top: string, from: string, to: string): Promise<void> {
  const { trees, isHidden } = meeting;
  const isWanted = (name: Name) => !isHidden(name) && (statOf(top, name) || !isOutsideSparse(meeting, name));
  const names = (await trees.changes(from, to))
    .filter((entry) => !isSubmodule(entry) && isWanted(entry.name))
    .map(({ name }) => name);
  const staged = scratchFolder();
  await trees.extract(to, names, staged);
  for (const name of names) if (fileAt(top, name)) removeFile(top, name);
  for (const name of names) copyBetween(staged, top, name);
}

/** Withholds the files of the new commits that are hidden, or outside the owner's sparse checkout. */
async function withhold(meeting: Meeting, { git, top }: Repository): Promise<void> {
  const { checkpoint, isHidden } = meeting;
  const missing = (await indexOf(git))
    .filter(({ name, flag }) => !flag && (isHidden(name) || isOutsideSparse(meeting, name)) && !statOf(top, name))
    .map(({ name }) => name);
  if (missing.length === 0) return;
  await git(["update-index", "-z", "--skip-worktree", "--stdin"], { input: nameList(missing) });
  const hidden = missing.filter((name) => isHidden(name));
  withholdContents(top, hidden);
  checkpoint.write("hidden", nameList([...namesIn(checkpoint.read("hidden")), ...hidden]));
  checkpoint.write("absent", nameList([...namesIn(checkpoint.read("absent")), ...missing]));
}
