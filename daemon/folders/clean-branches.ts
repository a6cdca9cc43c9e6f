/**
 * Removes the owner's uncommitted work from commits that arrive as side branches. The pre-commit hook normally does
 * this, but a commit can skip it. Commits for the owner's own branch are cleaned in land-commits.ts.
 */
import { writePrivateFile } from "../../common/atomic-write.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { newCommits } from "./commits.ts";
import { line } from "./git.ts";
import { rewrite, stillUncommitted } from "./land-commits.ts";
import type { Repository } from "./repository.ts";
import type { Trees } from "./trees.ts";
import { isAncestor, type Work } from "./work.ts";

/** One run of a task between send-backs: the owner's uncommitted work then, and the clone's commits at its end. */
interface Round extends Pick<Work, "start" | "clean" | "ownersWork"> {
  commits: string[];
}

interface Cleaned {
  id: string;
  /** The commit that its branch grew from. */
  base: string;
  /** The rounds whose uncommitted work this commit held. Its descendants hold that work too. */
  rounds: Round[];
}

const earlierRounds = (checkpoint: Checkpoint): Round[] => JSON.parse(checkpoint.read("rounds").toString() || "[]");

async function roundsUntilNow(clone: Repository, checkpoint: Checkpoint, { start, clean, ownersWork }: Work) {
  const commits = await newCommits(clone, checkpoint, "unpushed");
  return [...earlierRounds(checkpoint), { start, clean, ownersWork, commits }];
}

/**
 * Call this before a send-back replaces the record of the owner's uncommitted work. Older branches may still hold it.
 */
export async function recordRound(clone: Repository, checkpoint: Checkpoint, work: Work): Promise<void> {
  writePrivateFile(checkpoint.file("rounds"), JSON.stringify(await roundsUntilNow(clone, checkpoint, work)));
}

/**
 * Returns a function that rewrites a commit so that its history has none of the owner's uncommitted work. That function
 * returns undefined if the task's work can't be separated from the owner's.
 */
export async function branchCleaner(trees: Trees, clone: Repository, checkpoint: Checkpoint, work: Work) {
  const rounds = await roundsUntilNow(clone, checkpoint, work);
  const done = new Map<string, Cleaned | undefined>();

  async function cleaned(id: string): Promise<Cleaned | undefined> {
    if (!done.has(id)) done.set(id, await clean(id));
    return done.get(id);
  }

  async function clean(id: string): Promise<Cleaned | undefined> {
    const madeIn = rounds.find(({ commits }) => commits.includes(id));
    if (!madeIn || (await isAncestor(trees.git, id, madeIn.clean))) return { id, base: id, rounds: [] };
    const [, ...old] = (await line(trees.git(["rev-list", "--parents", "-1", id]))).split(" ");
    const parents: Cleaned[] = [];
    for (const commit of old) {
      const parent = await cleaned(commit);
      if (!parent) return undefined;
      parents.push(parent);
    }

    const base = parents[0]?.base ?? "";
    const held: Round[] = [];
    let tree = await trees.treeOf(id);
    for (const round of new Set([madeIn, ...parents.flatMap((parent) => parent.rounds)])) {
      const without = await takeOut(trees, round, base, tree);
      if (!without) return undefined;
      if (without !== tree) held.push(round);
      tree = without;
    }
    const ids = parents.map((parent) => parent.id);
    const isSame = held.length === 0 && ids.join() === old.join();
    return { id: isSame ? id : await rewrite(trees, id, tree, ids), base, rounds: held };
  }

  const isNeeded = rounds.some(({ ownersWork }) => ownersWork);
  return async (commit: string) => (isNeeded ? (await cleaned(commit))?.id : commit);
}

/** A branch may start at any commit, so only the files that it has changed since its base are considered. */
async function takeOut(trees: Trees, round: Round, base: string, tree: string): Promise<string | undefined> {
  if (!round.ownersWork) return tree;
  const changed = (await trees.changes(base, tree)).map(({ name }) => name);
  const ownersWork = await trees.take(round.clean, await stillUncommitted(trees, { ...round, fork: base }), changed);
  const merged = await trees.merge(ownersWork, tree, round.clean);
  return merged.conflicts.length > 0 ? undefined : merged.tree;
}
