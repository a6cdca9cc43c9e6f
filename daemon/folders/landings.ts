/** Records of landings, and the steps that landing shares with undo. A landing is one accept or apply. */

import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import type { JsonValue } from "@bufbuild/protobuf";
import { Problem } from "../../common/problem.ts";
import { type CheckoutChange, type Move, NOTHING_CHANGED } from "./checkout-change.ts";
import { copyIndex } from "./checkpoint.ts";
import { copyObjects } from "./commits.ts";
import { fileAt } from "./copy.ts";
import { asText, type Name, pathOf } from "./file-names.ts";
import { line } from "./git.ts";
import { isOutsideSparse, type Meeting } from "./meeting.ts";
import type { Original } from "./original.ts";
import { scratchFolder } from "./raw-git.ts";
import { unfinishedOperation } from "./repository.ts";
import { isSubmodule } from "./trees.ts";
import { prefixOf } from "./work.ts";

const MAX_CONFLICTS_NAMED = 20;

/** What one repository had before a landing, and after it. */
export interface LandedPart {
  inner: string;
  /** Trees of the files, byte for byte. */
  before: string;
  after: string;
  /** The modes of the files that the landing deleted. */
  modes: Record<Name, number>;
  /** The files that conflicted, if the owner asked to land them with conflict markers. */
  conflicts?: Name[];
  /** Set if the landing brought commits: the branch, and where it was moved from and to. */
  commits?: { branch: string; from: string; to: string } | undefined;
}

export interface Landing {
  /** The id of the sealed work. */
  work: string;
  isAccepted: boolean;
  parts: LandedPart[];
  /** The Landed message, which a repeated job returns again. */
  result: JsonValue;
}

export interface Landings {
  /** The landings that haven't been undone, newest last. */
  standing: Landing[];
  lastUndone?: Landing;
}

export function landingsIn(change: CheckoutChange): Landings {
  const outcome = change.outcome<Landings | string>();
  return typeof outcome === "object" ? outcome : { standing: [] };
}

/** The task's changes conflict with the owner's. */
export class Conflict extends Problem {}

export function namesInWords(names: Name[]): string {
  const all = [...new Set(names)].map(asText);
  return (
    all.slice(0, MAX_CONFLICTS_NAMED).join(", ") +
    (all.length > MAX_CONFLICTS_NAMED ? ` and ${all.length - MAX_CONFLICTS_NAMED} more` : "")
  );
}

/** Stages the change of one repository's files from the tree `before` to `after`. Returns their names in the checkout. */
export async function stageFiles(
  change: CheckoutChange,
  meeting: Meeting,
  inner: string,
  before: string,
  after: string,
): Promise<Name[]> {
  const { top, trees, isHidden } = meeting;
  const names = (await trees.changes(before, after))
    .filter((entry) => !isSubmodule(entry) && !isHidden(entry.name))
    .map(({ name }) => name);
  if (names.length === 0) return [];
  const staged = join(change.before, inner);
  await trees.extract(
    before,
    names.filter((name) => !isOutsideSparse(meeting, name)),
    staged,
  );
  await trees.extract(after, names, join(change.after, inner));
  for (const name of names) {
    const [real, copy] = [fileAt(top, name), fileAt(staged, name)];
    if (real?.isFile() && copy?.isFile()) chmodSync(pathOf(staged, name), real.mode);
  }
  return names.map((name) => prefixOf(inner) + name);
}

/** Plans to move the owner's branch to a commit while keeping their staged changes. */
export async function planMove(
  { trees }: Meeting,
  { repository, head, index }: Original,
  to: string,
): Promise<{ move: Move; conflicts: Name[] }> {
  const { top, git, gitFolder } = repository;
  const operation =
    unfinishedOperation(repository) ?? (index.some(({ isConflicted }) => isConflicted) && "resolving conflicts");
  if (operation) {
    throw new Problem(
      `You are in the middle of ${operation} in ${top}, so its branch can't move. ${NOTHING_CHANGED}`,
      "Finish or abort that first.",
    );
  }
  const copy = join(scratchFolder(), "index");
  if (existsSync(join(gitFolder, "index"))) copyIndex(join(gitFolder, "index"), copy);
  const staged = await line(git(["write-tree", "--missing-ok"], { env: { GIT_INDEX_FILE: copy } }));
  const { tree, conflicts } = await trees.merge(head, staged, to);
  const [indexBefore, indexAfter] = await Promise.all([trees.changes(tree, staged), trees.changes(staged, tree)]);
  if (conflicts.length === 0) await copyObjects(git, [tree, ...(to ? [to] : [])]);
  return { move: { top, from: head, to, indexBefore, indexAfter }, conflicts };
}
