/** Builds the commits that put a task's work on top of the owner's. It only creates objects, and moves no branch. */
import { copiedTo } from "./copied-commits.ts";
import type { Name } from "./file-names.ts";
import { line, lines } from "./git.ts";
import { TASKS_VERSION, type Trees } from "./trees.ts";
import { isAncestor, type Work } from "./work.ts";

/** A longer history is merged, and not replayed. */
const MAX_REPLAYED = 100;

/** If `conflicts` is set, the commits can't go on the owner's branch, even when the list is empty. */
export type LandedCommits = { head: string; count: number; conflicts?: undefined } | { conflicts: Name[] };

interface Commit {
  id: string;
  parents: string[];
}

interface Onto {
  /** The owner's commit, or an empty string if they have none. */
  head: string;
  fork: string;
  /** Whether the task made this commit and no remote has it. Any other commit must not be rewritten. */
  isUnpushed(commit: string): boolean;
  branch: string;
  /** The files with the earlier work that both the owner and the task have, if there is any. See layers.ts. */
  shared: string | undefined;
}

export async function landCommits(trees: Trees, work: Work, onto: Onto): Promise<LandedCommits> {
  const { git } = trees;
  const since = [`^${onto.fork}`, ...(onto.head ? [`^${onto.head}`] : [])];
  const made = work.head
    ? await lines(git(["rev-list", "--reverse", "--topo-order", "--parents", work.head, ...since]))
    : [];
  let commits = made.map((entry): Commit => {
    const [id = "", ...parents] = entry.split(" ");
    return { id, parents };
  });
  if (commits.length === 0) return { head: onto.head, count: 0 };
  // A submodule's commits are never replayed, because its parent repository refers to them by id.
  const isReplayable =
    work.inner === "." &&
    commits.length <= MAX_REPLAYED &&
    commits.every(({ id, parents }) => parents.length === 1 && onto.isUnpushed(id));

  // A commit can skip the hook that keeps the owner's work out of it, so remove that work here too.
  if (work.ownersWork) {
    const ownersWork = await stillUncommitted(trees, work);
    const renamed = new Map<string, string>();
    const cleaned: Commit[] = [];
    for (const { id, parents: old } of commits) {
      const parents = old.map((parent) => renamed.get(parent) ?? parent);
      const own = await trees.treeOf(id);
      const { tree, conflicts } =
        onto.isUnpushed(id) && !(await isAncestor(git, id, work.clean))
          ? await trees.merge(ownersWork, id, work.clean)
          : { tree: own, conflicts: [] };
      if (conflicts.length > 0) return { conflicts };
      const isSame = tree === own && parents.join() === old.join();
      renamed.set(id, isSame ? id : await rewrite(trees, id, tree, parents));
      cleaned.push({ id: renamed.get(id) ?? id, parents });
    }
    commits = cleaned;
  }

  const [tip, count] = [commits.at(-1)?.id ?? "", commits.length];
  if (!onto.head || (onto.head === onto.fork && (await isAncestor(git, onto.head, tip)))) return { head: tip, count };
  const merge = mergeOverShared(trees, work, tip, onto.shared);
  const ids = commits.map(({ id }) => id);
  const copied = count <= MAX_REPLAYED ? await copiedTo(trees, ids, onto.head, onto.fork) : [];
  const lacking = commits.filter(({ id }) => !copied.includes(id));
  const replayed = isReplayable || lacking.length === 0 ? await replay(trees, merge, lacking, onto.head) : undefined;
  if (replayed) return replayed;
  const { tree, conflicts } = await merge(onto.fork, onto.head, tip);
  if (conflicts.length > 0) return { conflicts };
  return { head: await rewrite(trees, tip, tree, [onto.head, tip], `Merge branch '${onto.branch}'\n`), count };
}

/**
 * The owner's uncommitted work, minus the files that they have since committed in history that the task rebased onto.
 */
export async function stillUncommitted(
  trees: Trees,
  { ownersWork, start, clean, fork }: Pick<Work, "ownersWork" | "start" | "clean" | "fork">,
): Promise<string> {
  if (fork === start) return ownersWork;
  const { tree } = await trees.merge(ownersWork, fork, clean);
  return trees.take(
    ownersWork,
    clean,
    (await trees.changes(fork, tree)).map(({ name }) => name),
  );
}

/**
 * The owner may have committed earlier work that the task's commits build on, and git sees that as a conflict. The
 * task's side wins if, in every conflicting file, the owner has only that earlier work and `tip` has the task's final
 * version.
 */
function mergeOverShared(trees: Trees, work: Work, tip: string, shared: string | undefined): Trees["merge"] {
  return async (base, ours, theirs) => {
    const merged = await trees.merge(base, ours, theirs);
    if (!shared || merged.conflicts.length === 0) return merged;
    const differing = [...(await trees.changes(shared, ours)), ...(await trees.changes(tip, work.files))];
    if (differing.some(({ name }) => merged.conflicts.includes(name))) return merged;
    const names = merged.conflicts.flatMap((name) => [name, name + TASKS_VERSION]);
    return { tree: await trees.take(merged.tree, theirs, names), conflicts: [] };
  };
}

/** Replays commits as `git rebase` would. Undefined if one of them conflicts. */
async function replay(trees: Trees, merge: Trees["merge"], commits: Commit[], onto: string) {
  let [head, count] = [onto, 0];
  for (const { id, parents } of commits) {
    const { tree, conflicts } = await merge(parents[0] ?? "", head, id);
    if (conflicts.length > 0) return undefined;
    // The owner has this change already.
    if (tree === (await trees.treeOf(head))) continue;
    head = await rewrite(trees, id, tree, [head]);
    count++;
  }
  return { head, count };
}

/**
 * Copies a commit with a new tree and parents. It keeps the author, and the message unless one is given. Any signature
 * is dropped, since it would be invalid.
 */
export async function rewrite(
  { git }: Trees,
  commit: string,
  tree: string,
  parents: string[],
  message?: string,
): Promise<string> {
  const text = (await git(["cat-file", "commit", commit])).toString("latin1");
  const end = text.indexOf("\n\n");
  const people = text
    .slice(0, end)
    .split("\n")
    .filter((header) => /^(author|committer|encoding) /.test(header));
  const headers = [`tree ${tree}`, ...parents.map((parent) => `parent ${parent}`), ...people];
  const input = Buffer.from(`${headers.join("\n")}\n\n${message ?? text.slice(end + 2)}`, "latin1");
  return line(git(["hash-object", "-t", "commit", "-w", "--stdin"], { input }));
}
