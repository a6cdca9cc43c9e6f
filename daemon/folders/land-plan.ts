/** Works out what accept or apply would do to one of the owner's repositories. It changes nothing there. */
import { type Land, Land_Mode } from "../../common/gen/farhand/v1/folder_pb.ts";
import { Problem } from "../../common/problem.ts";
import { type Move, NOTHING_CHANGED } from "./checkout-change.ts";
import { fileAt } from "./copy.ts";
import type { Name } from "./file-names.ts";
import type { LandedCommits } from "./land-commits.ts";
import { type LandedPart, namesInWords, planMove } from "./landings.ts";
import { sharedBase } from "./layers.ts";
import { type Meeting, ownersFiles, planCommits, stillShared } from "./meeting.ts";
import { currentBranch } from "./repository.ts";
import { type Entry, isAbsent } from "./trees.ts";
import { filesAtFork, prefixOf, type Work } from "./work.ts";

export interface PlannedPart extends LandedPart {
  meeting: Meeting;
  work: Work;
  move?: Move | undefined;
  commitCount: number;
  conflicts: Name[];
  /** The task's commits can't go on the owner's branch, so they are left on a separate one. */
  leavesCommits: boolean;
  /** For an accept after an apply: the owner's files now, and as they are to be. */
  rest?: { now: string; wanted: string };
}

const namesOf = (entries: Entry[]) => entries.map(({ name }) => name);

/** `id` is the work's layer id. `applied` is set if an earlier apply has already brought the files. */
export async function plan(
  meeting: Meeting,
  work: Work,
  id: string,
  wanted: Land,
  applied: LandedPart | undefined,
): Promise<PlannedPart> {
  const { trees, original, top } = meeting;
  const shared = await sharedBase(trees, work, id, wanted.takenLayers);
  const planned =
    wanted.mode === Land_Mode.ACCEPT && original ? await planCommits(meeting, work, wanted.branch, shared) : undefined;
  const branch = await planBranch(meeting, work, planned?.commits, wanted);
  const part = { meeting, work, inner: work.inner, ...branch };
  const forked = planned?.base ?? (await filesAtFork(trees, work, work.fork));
  const base = shared ? await stillShared(meeting, work, wanted.takenLayers, shared, forked) : forked;
  if (applied) {
    const { now, tree, conflicts } = await whatIsMissing(meeting, work, base, applied);
    const after = (await trees.merge(now, applied.after, tree)).tree;
    return { ...applied, ...part, after, rest: { now, wanted: tree }, conflicts: [...conflicts, ...branch.conflicts] };
  }

  const before = await ownersFiles(meeting, base, work.files);
  const { tree: after, conflicts } = await trees.merge(base, before, work.files);
  if (!original && conflicts.length > 0 && work.start !== (await trees.treeOf(""))) {
    throw new Problem(
      `It changes the submodule ${work.inner.slice(2)}, which you haven't checked out. ${NOTHING_CHANGED}`,
      "Run `git submodule update --init`, and try again.",
    );
  }
  const deleted = (await trees.changes(before, after)).filter(isAbsent);
  const modes = Object.fromEntries(deleted.map(({ name }) => [name, fileAt(top, name)?.mode ?? 0o644]));
  return { ...part, before, after, modes, conflicts: [...conflicts, ...work.unresolved, ...branch.conflicts] };
}

async function planBranch(
  meeting: Meeting,
  work: Work,
  commits: LandedCommits | undefined,
  { withMarkers, branch }: Land,
): Promise<Pick<PlannedPart, "move" | "commits" | "commitCount" | "conflicts" | "leavesCommits">> {
  const { original, isHidden } = meeting;
  const left = (conflicts: Name[]) => ({ conflicts, commitCount: 0, leavesCommits: true });
  if (commits?.conflicts) return left(commits.conflicts);
  if (!original || !commits || commits.head === original.head)
    return { conflicts: [], commitCount: 0, leavesCommits: false };

  const { move, conflicts } = await planMove(meeting, original, commits.head);
  if (conflicts.length > 0) return left(conflicts);
  // Hidden files aren't written, so the owner's copy would look like an edit that reverts the commit.
  const hidden = namesOf(move.indexAfter).filter((name) => isHidden(name));
  if (hidden.length > 0 && withMarkers) return left([]);
  if (hidden.length > 0) {
    throw new Problem(
      `Its commits change hidden files, which Farhand can't write: ${namesInWords(hidden.map((name) => prefixOf(work.inner) + name))}. ${NOTHING_CHANGED}`,
      `If they come from upstream, pull first. Or accept with --markers, which leaves the commits on the branch ${branch} for you to merge.`,
    );
  }
  const onBranch = (await currentBranch(original.repository.git)) || "HEAD";
  const moved = { branch: onBranch, from: move.from, to: move.to };
  return { move, commits: moved, commitCount: commits.count, conflicts: [], leavesCommits: false };
}

/**
 * Finds what an accept must add after an apply. The apply left out the upstream changes that the task builds on, and
 * the owner may have stashed or dropped the applied files since.
 */
async function whatIsMissing(meeting: Meeting, work: Work, base: string, { before, after }: LandedPart) {
  const { trees } = meeting;
  const files = await ownersFiles(meeting, before, after);
  const undone = await trees.merge(after, files, before);
  const present = new Set([...namesOf(await trees.changes(files, undone.tree)), ...undone.conflicts]);
  const dropped = namesOf(await trees.changes(before, after)).filter((name) => !present.has(name));
  const brought = await trees.merge(await filesAtFork(trees, work, work.fork), base, work.files);
  const has = await trees.take(await trees.take(brought.tree, work.files, brought.conflicts), base, dropped);
  const now = await ownersFiles(meeting, has, work.files);
  return { now, ...(await trees.merge(has, now, work.files)) };
}
