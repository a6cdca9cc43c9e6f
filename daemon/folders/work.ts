/** A task's work in one repository of its clone, as it was when it was sealed, and the base that it is measured from. */

import { existsSync, readFileSync } from "node:fs";
import { type Name, nameOf } from "./file-names.ts";
import { type Git, line, orNothing, succeeds } from "./git.ts";
import type { Product } from "./products.ts";
import { storedFiles } from "./stored-files.ts";
import type { Trees } from "./trees.ts";

export interface Work {
  /** "." or "./PATH". */
  inner: string;
  /** The owner's commit that the task started from, and their files then. With no commit, the first is an empty tree. */
  start: string;
  startFiles: string;
  /** The start with the owner's uncommitted changes, as a commit would have them. Empty if the task's commits may hold those. */
  ownersWork: string;
  /** The commit that the task's own work begins at. It is later than the start if the task has rebased. */
  fork: string;
  /** The task's last commit, or an empty text, and its files. */
  head: string;
  files: string;
}

export interface SealedWork {
  /** New each time. */
  id: string;
  works: Work[];
  products: Product[];
  /** All of it is on a remote. */
  pushed: boolean;
}

export function readSealed(own: string): SealedWork | undefined {
  const { sealed } = storedFiles(own);
  return existsSync(sealed) ? JSON.parse(readFileSync(sealed, "utf8")) : undefined;
}

export const isAncestor = (git: Git, older: string, newer: string) =>
  succeeds(git(["merge-base", "--is-ancestor", older, newer]));

/** Where `head` leaves the history of the `others`. Never before the start while it builds on that, even if the owner has rewritten it. */
export async function forkPoint(git: Git, start: string, head: string, others: string[]): Promise<string> {
  const shared = head && others.length > 0 ? await line(orNothing(git(["merge-base", head, ...others]))) : "";
  if (!shared) return start;
  return (await isAncestor(git, start, head)) && !(await isAncestor(git, start, shared)) ? start : shared;
}

/** The files that the task would have started with at that commit: the commit's, with the owner's uncommitted changes. */
export async function filesAtFork(
  trees: Trees,
  { start, startFiles }: Pick<Work, "start" | "startFiles">,
  fork: string,
): Promise<string> {
  if (fork === start) return startFiles;
  const { tree, conflicts } = await trees.merge(start, startFiles, fork);
  if (conflicts.length === 0) return tree;
  return trees.edit(
    tree,
    (await trees.changes(tree, fork)).filter(({ name }) => conflicts.includes(name)),
  );
}

/** What turns a name in that repository into one in the checkout. */
export const prefixOf = (inner: string): Name => (inner === "." ? "" : nameOf(`${inner.slice(2)}/`));
