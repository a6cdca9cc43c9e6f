/** A task's work in one repository of its clone, as it was when it was sealed, and the base that it is measured from. */

import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { Problem } from "../../common/problem.ts";
import { type Name, nameOf } from "./file-names.ts";
import { type Git, line, orNothing, succeeds } from "./git.ts";
import type { Product } from "./products.ts";
import { storedFiles } from "./stored-files.ts";
import { TASKS_VERSION, type Trees } from "./trees.ts";

/** One piece of sealed work in one repository: the trees before and after it. See layers.ts. */
export interface Layer {
  id: string;
  base: string;
  files: string;
}

export interface Work {
  /** "." or "./PATH". */
  inner: string;
  /** The owner's commit that the task started from, and their files then. With no commit, `start` is an empty tree. */
  start: string;
  startFiles: string;
  /** The last commit that is sure to hold none of the owner's uncommitted changes. */
  clean: string;
  /** The tree of `clean` plus the owner's uncommitted changes. Empty if the task's commits are allowed to hold them. */
  ownersWork: string;
  /** The commit that the task's own work begins at. It is later than the start if the task has rebased. */
  fork: string;
  /** The task's last commit, or an empty string, and the tree of the clone's files. */
  head: string;
  files: string;
  /** The task has amended or dropped some of the owner's commits. */
  rewrites: boolean;
  /** Hidden or sparse files that its history changes, but that the clone was never given. */
  unseen: Name[];
  /** Files that still have conflicts which the task was asked to resolve. */
  unresolved: Name[];
  /** Work that this builds on and `startFiles` lacks: earlier tasks' work, and its own from before a send-back. */
  layers?: Layer[];
}

export interface SealedWork {
  /** Changes each time the work is sealed. */
  id: string;
  works: Work[];
  products: Product[];
  /** All of the work is committed and pushed to a remote. */
  pushed: boolean;
}

export function readSealed(own: string): SealedWork | undefined {
  const { sealed } = storedFiles(own);
  return existsSync(sealed) ? JSON.parse(readFileSync(sealed, "utf8")) : undefined;
}

/** Names the work that a review shows. Sealing the same work again gives the same id. */
export function reviewId({ works, products }: Pick<SealedWork, "works" | "products">): string {
  const trees = works.map(({ inner, startFiles, fork, head, files }) => [inner, startFiles, fork, head, files]);
  const content = JSON.stringify([trees, products.map(({ name, stamp }) => [name, stamp])]);
  return createHash("sha256").update(content).digest("hex").slice(0, 32);
}

/** `reviewed` is empty if the owner named no review. */
export function requireReviewed(reviewed: string, id: string): void {
  if (reviewed && reviewed !== id)
    throw new Problem("The task's changes are no longer those that you were shown.", "Review them again.");
}

export const isAncestor = (git: Git, older: string, newer: string) =>
  succeeds(git(["merge-base", "--is-ancestor", older, newer]));

/**
 * The commit where `head` forks from the history of `others`. If `head` builds on `start`, the result is never older
 * than `start`, even if the owner has rewritten that commit.
 */
export async function forkPoint(git: Git, start: string, head: string, others: string[]): Promise<string> {
  const shared = head && others.length > 0 ? await line(orNothing(git(["merge-base", head, ...others]))) : "";
  if (!shared) return start;
  return (await isAncestor(git, start, head)) && !(await isAncestor(git, start, shared)) ? start : shared;
}

/** The files that the task would have started with at that commit: the commit's, with the owner's uncommitted changes. */
export async function filesAtFork(trees: Trees, work: Work, fork: string): Promise<string> {
  const { start, startFiles, ownersWork, unseen } = work;
  if (fork === start) return startFiles;
  // A filter or a change of line ends makes a file differ from its blob. Such a file is measured from the start.
  const converted = (await trees.changes(ownersWork || start, startFiles)).map(({ name }) => name);
  const upstream = await trees.take(fork, start, [...converted, ...unseen]);
  const { tree, conflicts } = await trees.merge(start, startFiles, upstream);
  return trees.take(
    tree,
    fork,
    conflicts.flatMap((name) => [name, name + TASKS_VERSION]),
  );
}

/** The prefix that turns a name in the repository `inner` into a name in the checkout. */
export const prefixOf = (inner: string): Name => (inner === "." ? "" : nameOf(`${inner.slice(2)}/`));
