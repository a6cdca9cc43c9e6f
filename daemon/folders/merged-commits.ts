/** Finds which of a task's pushed commits the owner has under other ids, as after a squash merge or a rebase merge. */
import { asText } from "./file-names.ts";
import { lines } from "./git.ts";
import type { Trees } from "./trees.ts";

/** Each try is a merge, so a long history is searched only this far. */
const MAX_PUSHED_TRIED = 10;
const MAX_OWNERS_TRIED = 30;
const MAX_PATHS = 100;

interface Histories {
  /** The commit where the two histories diverge. */
  fork: string;
  tasks: string;
  owners: string;
  isUnpushed(commit: string): boolean;
}

/** The task's newest pushed commit whose changes, counted from the fork, have all reached the owner's branch. */
export async function lastMerged(trees: Trees, { fork, tasks, owners, isUnpushed }: Histories) {
  if (!tasks || !owners || owners === fork) return undefined;
  const made = await lines(trees.git(["rev-list", "--first-parent", tasks, `^${fork}`, `^${owners}`]));
  for (const commit of made.filter((id) => !isUnpushed(id)).slice(0, MAX_PUSHED_TRIED)) {
    if (await wasMerged(trees, fork, commit, owners)) return commit;
  }
  return undefined;
}

/**
 * A commit was merged if merging it again adds nothing. That is tried on the owner's latest commit, and on earlier ones
 * in case they have since changed the same lines.
 */
async function wasMerged(trees: Trees, fork: string, commit: string, owners: string): Promise<boolean> {
  const names = (await trees.changes(fork, commit)).map(({ name }) => name);
  if (names.length === 0) return false;
  const paths = names.slice(0, MAX_PATHS).map(asText);
  const touching = await lines(
    trees.git(["rev-list", "--topo-order", "--reverse", owners, `^${fork}`, "--", ...paths]),
  );
  for (const candidate of new Set([owners, ...touching.slice(0, MAX_OWNERS_TRIED)])) {
    // Much cheaper than the merge, and rules most commits out.
    const changed = new Set((await trees.changes(fork, candidate)).map(({ name }) => name));
    if (!names.every((name) => changed.has(name))) continue;
    const { tree, conflicts } = await trees.merge(fork, candidate, commit);
    if (conflicts.length === 0 && tree === (await trees.treeOf(candidate))) return true;
  }
  return false;
}
