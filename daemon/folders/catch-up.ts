/**
 * Brings a clone up to the owner's checkout as it is now, for a task that is sent back. Work that the owner hasn't taken
 * yet is merged in, with markers where it conflicts. The owner's present state then becomes the checkpoint.
 */

import { join } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { FolderKind, type FolderOrder, type Prepare } from "../../common/gen/farhand/v1/folder_pb.ts";
import { textOf } from "../policy/small-file.ts";
import { removeSync } from "../processes/remove.ts";
import { CheckoutChange } from "./checkout-change.ts";
import { type Checkpoint, takeCheckpoint } from "./checkpoint.ts";
import { recordRound } from "./clean-branches.ts";
import { addNewFilters } from "./clone-settings.ts";
import { knownCommits, packCommitted, wasGiven } from "./committed-objects.ts";
import { disarmAll, seal } from "./compare.ts";
import { rearm } from "./disarm.ts";
import { type Name, nameList } from "./file-names.ts";
import { orNothing } from "./git.ts";
import { allRefs, type Ref, sharedRefs } from "./given-refs.ts";
import { type LandedPart, landingsIn, namesInWords } from "./landings.ts";
import { layerId, layersBeyond, sharedBase } from "./layers.ts";
import { type Meeting, meet, ownersFiles, planCommits, stillShared } from "./meeting.ts";
import { moveHead, writeFiles } from "./move-clone.ts";
import type { Original } from "./original.ts";
import { guardOwnersWork } from "./owners-work.ts";
import { isUnresolved } from "./read-work.ts";
import { currentBranch, type Repository, unfinishedOperation } from "./repository.ts";
import { storedFiles } from "./stored-files.ts";
import { TASKS_VERSION } from "./trees.ts";
import { filesAtFork, isAncestor, prefixOf, readSealed, type Work } from "./work.ts";

/** How much of the task's work the owner has in their checkout. */
type Taken = "nothing" | "files" | "all";

const PUSH_ANEW = "What you pushed is merged. If you push more, push it to a new branch.";

/** `isTaken`: the owner has the task's work in their checkout. */
export async function catchUp(order: FolderOrder, wanted: Prepare, cloneTop: string, isTaken: boolean) {
  const { own } = order;
  const { catchingUp } = storedFiles(own);
  // A repeated job starts from the same sealed work, whatever the interrupted run did to the clone.
  if (textOf(catchingUp) === String(wanted.round)) await disarmAll(cloneTop);
  else await seal({ top: cloneTop, own, kind: FolderKind.CLONE });
  writePrivateFile(catchingUp, String(wanted.round));
  const { works = [], pushed } = readSealed(own) ?? {};
  const landing = landingsIn(new CheckoutChange(own)).standing.at(-1);
  const wasAccepted = landing?.isAccepted ?? true;
  const taken: Taken = !isTaken ? "nothing" : wasAccepted ? "all" : "files";
  const id = layerId(own, works);
  const result = { notes: [] as string[], hasUncommitted: false };

  for (const work of works) {
    const meeting = await meet(order, wanted.checkout, cloneTop, work.inner);
    const { clone, checkpoint } = meeting;
    // The task may have created a repository at a path where the owner has a private, uncommitted one.
    const original = wanted.committedOnly && !wasGiven(checkpoint) ? undefined : meeting.original;
    // Pushed commits can't be moved until the owner has merged them. An unfinished git operation, such as a rebase,
    // must not be disturbed either.
    const isMerged = pushed && original && !isTaken && (await hasMerged(meeting, original, work, wanted.branch));
    const moves = original && clone && (isTaken || !pushed || isMerged) && !unfinishedOperation(clone);
    if (original && clone) await updateBranches(meeting, original, clone, wanted.committedOnly);
    const applied = taken === "files" ? landing?.parts.find(({ inner }) => inner === work.inner) : undefined;
    if (moves) await recordRound(clone, checkpoint, work);
    if (moves)
      result.notes.push(
        ...(await moveClone(meeting, original, clone, { ...work, id }, wanted, isMerged ? "all" : taken, applied)),
      );
    else if (isTaken && clone) await takeCheckpoint(clone.top, checkpoint);
    // A merge may have used an object that only the owner's repository holds, such as one from an undone accept.
    if (moves && wanted.committedOnly) await packMerged(original, checkpoint);
    await rearm(cloneTop, join(cloneTop, work.inner));
    if (moves) await addNewFilters(clone, original.repository, original.settings, wanted.committedOnly);
    if (moves && !wanted.committedOnly) await guardOwnersWork(original, clone.top, checkpoint, meeting.trees);
    if (moves && isMerged && work.inner === ".") result.notes.push(PUSH_ANEW);
    if (checkpoint.read("owners").length > 0) result.hasUncommitted = true;
  }
  return result;
}

function packMerged(original: Original, checkpoint: Checkpoint): Promise<void> {
  const present = original.head ? [`${original.head}^{tree}`] : [];
  return packCommitted(original, checkpoint, [checkpoint.read("tree").toString().trim()], present);
}

/** Whether the owner's branch has all the task's commits: as they are, squashed or rebased. */
async function hasMerged(meeting: Meeting, { head }: Original, work: Work, branch: string): Promise<boolean> {
  if (await isAncestor(meeting.trees.git, work.head, head)) return true;
  return work.head !== work.fork && (await planCommits(meeting, work, branch)).fork === work.head;
}

/** Copies the owner's branches and tags to the clone, except those that the task has moved itself. */
async function updateBranches(
  { checkpoint }: Meeting,
  original: Original,
  clone: Repository,
  committedOnly: boolean,
): Promise<void> {
  const { repository, head } = original;
  const byName = (refs: Ref[]) => new Map(refs.flatMap(({ name, object, target }) => (target ? [] : [[name, object]])));
  const [owners, tasks, current] = await Promise.all([
    (committedOnly ? sharedRefs(repository, head) : allRefs(repository)).then(byName),
    allRefs(clone).then(byName),
    currentBranch(clone.git),
  ]);
  const known = new Set(checkpoint.read("known").toString().split("\n").filter(Boolean));
  const updates = [...owners].filter(
    ([ref, id]) => ref !== current && tasks.get(ref) !== id && (!tasks.has(ref) || known.has(`^${tasks.get(ref)}`)),
  );
  const tips = [...owners.values(), ...(head ? [head] : [])];
  if (committedOnly) await packCommitted(original, checkpoint, tips, knownCommits(checkpoint));
  for (const id of tips) known.add(`^${id}`);
  checkpoint.write("known", [...known, ""].join("\n"));
  await orNothing(
    clone.git(["update-ref", "--stdin"], { input: updates.map(([ref, id]) => `update ${ref} ${id}\n`).join("") }),
  );
}

/** `applied` is set if the owner has taken the files but not the commits. Returns notes for the Worker. */
async function moveClone(
  meeting: Meeting,
  original: Original,
  clone: Repository,
  work: Work & { id: string },
  wanted: Prepare,
  taken: Taken,
  applied: LandedPart | undefined,
): Promise<string[]> {
  const isTaken = taken !== "nothing";
  const { trees, checkpoint } = meeting;
  const shared = await sharedBase(trees, work, work.id, wanted.takenLayers);
  const planned = taken === "all" ? undefined : await planCommits(meeting, work, wanted.branch, shared);
  const forked = planned?.base ?? (await filesAtFork(trees, work, work.fork));
  const base =
    shared && !wanted.committedOnly
      ? await stillShared(meeting, work, wanted.takenLayers, shared, forked)
      : (shared ?? forked);
  const committed = () =>
    trees.changes(planned?.fork ?? work.fork, original.head).then((entries) => trees.edit(base, entries));
  const owners = wanted.committedOnly ? await committed() : await ownersFiles(meeting, base, work.files, true);
  const files = isTaken ? { tree: owners, conflicts: [] } : await trees.merge(base, owners, work.files);
  const commits = planned?.commits;
  const head = commits && !commits.conflicts ? commits.head : original.head;

  await writeFiles(meeting, clone.top, work.files, files.tree);
  const keptAs = `${wanted.branch}-before`;
  if (head && head !== work.head) {
    if (commits?.conflicts) await clone.git(["update-ref", `refs/heads/${keptAs}`, work.head]);
    await moveHead(meeting, clone, head, original.head);
    if (work.head && (!commits || commits.conflicts))
      checkpoint.write("known", `${checkpoint.read("known")}^${work.head}\n`);
  }
  removeSync(checkpoint.file("index"), { force: true });
  checkpoint.write("tree", owners);
  const layers = isTaken ? [] : await layersBeyond(trees, work, work.id, forked, wanted.takenLayers);
  checkpoint.write("layers", JSON.stringify(layers));
  checkpoint.write("head", original.head || (await trees.treeOf("")));

  const marked = applied?.conflicts?.filter((name) => isUnresolved(clone.top, name)) ?? [];
  if (isTaken) await recordMarked(meeting, original, applied, marked);
  const unresolved = isTaken ? marked : [...files.conflicts, ...work.unresolved];
  checkpoint.write("conflicts", nameList(unresolved));
  const conflicts = namesInWords(unresolved.map((name) => prefixOf(work.inner) + name));
  return [
    !isTaken &&
      (head !== work.head || files.tree !== work.files) &&
      "Your clone is now up to date with the owner's checkout, with your work on top.",
    isTaken && work.inner === "." && "The owner has taken your earlier work. Your clone is now as their checkout is.",
    conflicts &&
      `These files conflict with the owner's changes. Resolve the markers in them, where HEAD is the owner's side: ${conflicts}. A binary one is now the owner's: settle it, and delete yours, which is NAME${TASKS_VERSION}.`,
    commits?.conflicts &&
      `Your commits didn't fit the owner's, so their changes are now uncommitted. ${isTaken ? "" : "Commit them again. "}The old ones are on ${keptAs}.`,
    isTaken &&
      (commits?.conflicts || conflicts) &&
      "What the owner took uncommitted now counts as their own work, and is left out of your commits. Leave it uncommitted, with your fixes to it. They reach the owner as they are.",
  ].filter((note): note is string => typeof note === "string" && note !== "");
}

/**
 * Records the files whose only uncommitted change is a conflict left by an apply. Reverting such a file loses none of
 * the owner's work.
 */
async function recordMarked(
  { trees, checkpoint }: Meeting,
  { head }: Original,
  applied: LandedPart | undefined,
  marked: Name[],
): Promise<void> {
  const edited = applied && marked.length > 0 ? await trees.changes(head, applied.before) : [];
  const untouched = marked.filter((name) => !edited.some((entry) => entry.name === name));
  checkpoint.write("marked", nameList([...untouched, ...marked.map((name) => name + TASKS_VERSION)]));
}
