/**
 * A task in the owner's checkout may commit, so it can also damage the repository. The checkpoint has a copy of the
 * branches, and the keeper links the objects beside it.
 */
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inPlaceFolder } from "../../policy/in-place-bounds.ts";
import { borrowedObjects } from "../borrow-objects.ts";
import { copyEntry } from "../copy.ts";
import { type Name, pathOf, statOf } from "../file-names.ts";
import { type Git, lines, orNothing, repositoryAt, succeeds } from "../git.ts";
import { headOf, type Repository } from "../repository.ts";

const SAVED_PARTS = ["HEAD", "index", "packed-refs", "refs", "reftable", "logs", "shallow", "info", "worktrees"];

const savedIn = (own: string) => ({
  parts: join(inPlaceFolder(own), "git"),
  head: join(inPlaceFolder(own), "git-head"),
  branches: join(inPlaceFolder(own), "git-branches"),
});

/** Lists the branches and the stash, each as "NAME was at COMMIT". */
const branchesOf = (git: Git) =>
  lines(orNothing(git(["for-each-ref", "--format=%(refname:short) was at %(objectname)", "refs/heads", "refs/stash"])));

export async function saveGitHistory(own: string, { git, commonFolder }: Repository): Promise<void> {
  const saved = savedIn(own);
  copyMissing(commonFolder, saved.parts, SAVED_PARTS);
  writeFileSync(saved.head, await headOf(git));
  writeFileSync(saved.branches, (await branchesOf(git)).join("\n"));
}

/** Whether git can no longer read the repository, or the commit that was checked out. */
export async function isHistoryDamaged(own: string, top: string): Promise<boolean> {
  const { head } = savedIn(own);
  if (!existsSync(head)) return false;
  const commit = readFileSync(head, "utf8");
  const withoutLoans = { env: { GIT_ALTERNATE_OBJECT_DIRECTORIES: "" } };
  return !(await succeeds(repositoryAt(top)(commit ? ["cat-file", "-e", commit] : ["rev-parse"], withoutLoans)));
}

/** The earlier positions of the branches, and of the stash, that have since moved or been deleted. */
export async function movedBranches(own: string, top: string): Promise<string[]> {
  const { branches } = savedIn(own);
  if (!existsSync(branches)) return [];
  const now = new Set(await branchesOf(repositoryAt(top)));
  return readFileSync(branches, "utf8")
    .split("\n")
    .filter((branch) => branch && !now.has(branch));
}

/** Restores the saved git data. It only adds missing files, so the owner loses nothing. */
export function restoreGitHistory(own: string, gitFolder: string): void {
  const { parts } = savedIn(own);
  copyMissing(borrowedObjects(own, 0), join(gitFolder, "objects"), ["."]);
  // HEAD comes last, so that a repeat after a crash still finds it missing.
  if (!existsSync(join(gitFolder, "HEAD"))) copyMissing(parts, gitFolder, SAVED_PARTS.toReversed());
}

/** `cpSync` fails on a name that isn't UTF-8, which a branch may have. */
function copyMissing(from: string, to: string, names: Name[]): void {
  for (const name of names) {
    const stats = statOf(from, name);
    if (stats?.isDirectory()) {
      mkdirSync(pathOf(to, name), { recursive: true });
      copyMissing(
        from,
        to,
        readdirSync(pathOf(from, name), "latin1").map((child) => `${name}/${child}`),
      );
    } else if ((stats?.isFile() || stats?.isSymbolicLink()) && !statOf(to, name)) {
      mkdirSync(to, { recursive: true });
      copyEntry(pathOf(from, name), pathOf(to, name), stats);
    }
  }
}
