/** A meeting pairs one repository of a clone with the owner's as it is now. Every merge of the two starts from one. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { FolderOrder } from "../../common/gen/farhand/v1/folder_pb.ts";
import { Checkpoint, isReadable } from "./checkpoint.ts";
import { newCommits } from "./commits.ts";
import { fileAt } from "./copy.ts";
import { type Name, statOf } from "./file-names.ts";
import { shareObjects } from "./git.ts";
import { hiddenIn, type IsHidden } from "./hidden.ts";
import { type LandedCommits, landCommits } from "./land-commits.ts";
import { lastMerged } from "./merged-commits.ts";
import { type Original, readOriginal } from "./original.ts";
import { rawGit } from "./raw-git.ts";
import { isFolderName, objectFormatOf, openRepository, type Repository, requireModest } from "./repository.ts";
import { isSubmodule, Trees } from "./trees.ts";
import { filesAtFork, forkPoint, isAncestor, type Work } from "./work.ts";

export interface Meeting {
  /** The top of the owner's repository. `original` is undefined if they have none there, as when the task made it. */
  top: string;
  original: Original | undefined;
  /** Undefined if the task has destroyed the repository. */
  clone: Repository | undefined;
  checkpoint: Checkpoint;
  trees: Trees;
  isHidden: IsHidden;
}

export async function meet(order: FolderOrder, checkout: string, cloneTop: string, inner: string): Promise<Meeting> {
  const top = join(checkout, inner);
  const owners = existsSync(join(top, ".git")) ? await openRepository(top) : undefined;
  const clone = await openRepository(join(cloneTop, inner)).catch(() => undefined);
  const checkpoint = new Checkpoint(order.own, inner, await objectFormatOf(checkout));
  shareObjects([
    checkpoint.objects,
    ...[owners, clone].flatMap((repository) => (repository ? join(repository.commonFolder, "objects") : [])),
  ]);
  const [original, raw] = await Promise.all([
    owners && readOriginal(owners, order),
    rawGit(owners, { withMergeDrivers: true }),
  ]);
  return {
    top,
    original,
    clone,
    checkpoint,
    trees: new Trees(raw, checkpoint.objects, original),
    isHidden: hiddenIn(top, order),
  };
}

export function isOutsideSparse({ top, original }: Meeting, name: Name): boolean {
  return original?.flagged.get(name) === "skip-worktree" && !statOf(top, name);
}

/**
 * The owner's current files, as a tree. It reads only the files that may differ from `base`, and those that `other`
 * changes. Other untracked files are included only with `withUntracked`.
 */
export async function ownersFiles(
  meeting: Meeting,
  base: string,
  other: string,
  withUntracked = false,
): Promise<string> {
  const { top, original, trees, isHidden } = meeting;
  const tracked = new Set(original?.index.map(({ name }) => name));
  const changed =
    original?.status.changed.filter((name) => !isFolderName(name) && (withUntracked || tracked.has(name))) ?? [];
  requireModest(top, changed);
  const [committed, theirs] = await Promise.all([
    original ? trees.changes(base, original.head) : [],
    trees.changes(base, other),
  ]);
  const differing = [...committed, ...theirs].filter((entry) => !isSubmodule(entry)).map(({ name }) => name);
  const isKnowable = (name: Name) => !isHidden(name) && (!fileAt(top, name) || isReadable(top, name));
  const names = [...new Set([...changed, ...differing])].filter(
    (name) => isKnowable(name) && !isOutsideSparse(meeting, name),
  );
  const unseen = committed.filter(({ name }) => isOutsideSparse(meeting, name) && !isHidden(name));
  return trees.edit(base, unseen, { top, names });
}

/**
 * The owner may have stashed or reset earlier work after taking it. This removes the files that they reverted from the
 * `shared` base, so that a merge brings them again. `forked` is the base with no earlier work, and `taken` are the
 * layers that the checkout was given.
 */
export async function stillShared(meeting: Meeting, work: Work, taken: string[], shared: string, forked: string) {
  // A layer that this work doesn't have may be what reverted those files.
  if (!taken.every((id) => work.layers?.some((layer) => layer.id === id))) return shared;
  const { trees } = meeting;
  const owners = await ownersFiles(meeting, forked, shared);
  const changed = new Set((await trees.changes(forked, owners)).map(({ name }) => name));
  const dropped = (await trees.changes(forked, shared))
    .filter((entry) => !isSubmodule(entry) && !changed.has(entry.name))
    .map(({ name }) => name);
  return trees.take(shared, forked, dropped);
}

/**
 * Returns the commit where the task's history forks from the owner's current one, the files at that commit, and the
 * task's commits put on top of the owner's. `sharedFiles` is the work's shared base, if it has one.
 */
export async function planCommits(
  { original, clone, checkpoint, trees }: Meeting,
  work: Work,
  branch: string,
  sharedFiles?: string,
) {
  const head = original?.head ?? "";
  const without = async (commits: LandedCommits) => ({
    base: await filesAtFork(trees, work, work.fork),
    fork: work.fork,
    commits,
  });
  // The owner's history is never rewritten.
  if (work.rewrites && (await isAncestor(trees.git, work.start, head))) return without({ conflicts: [] });
  // The task made no commit. At most it checked out another branch.
  if (work.inner === "." && work.head === work.fork) return without({ head, count: 0 });

  const shared = await forkPoint(trees.git, work.start, work.head, head ? [head] : []);
  const unpushed = new Set(clone ? await newCommits(clone, checkpoint, "unpushed") : []);
  const isUnpushed = (commit: string) => unpushed.has(commit);
  // Commits that the owner has squashed or rebased into their branch aren't brought again. A submodule's commits are,
  // since its parent repository refers to them by id.
  const histories = { fork: shared, tasks: work.head, owners: head, isUnpushed };
  const fork = (work.inner === "." && (await lastMerged(trees, histories))) || shared;
  const commits = await landCommits(trees, work, { head, fork, branch, isUnpushed, shared: sharedFiles });
  return { base: await filesAtFork(trees, work, fork), fork, commits };
}
