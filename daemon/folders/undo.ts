/** Reverts the last accept or apply in the owner's checkout, and keeps whatever they have done since. */
import { chmodSync } from "node:fs";
import { create } from "@bufbuild/protobuf";
import { type FolderOrder, type Land, type Landed, LandedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { Problem } from "../../common/problem.ts";
import { removeSync } from "../processes/remove.ts";
import { CheckoutChange, type Move, NOTHING_CHANGED } from "./checkout-change.ts";
import { fileAt } from "./copy.ts";
import { type Name, pathOf } from "./file-names.ts";
import { lines } from "./git.ts";
import { type LandedPart, landingsIn, namesInWords, planMove, stageFiles } from "./landings.ts";
import { type Meeting, meet, ownersFiles } from "./meeting.ts";
import { currentBranch, openCheckout } from "./repository.ts";
import { isAncestor, prefixOf, readSealed } from "./work.ts";

export async function undo(wanted: Land, order: FolderOrder, top: string): Promise<Landed> {
  await openCheckout(top);
  const change = new CheckoutChange(order.own);
  await change.begin();
  const { standing, lastUndone } = landingsIn(change);
  // If fewer landings remain than the brain knows of, the undo has already run and this job is a repeat.
  const isRepeat = standing.length < wanted.landings;
  const landing = isRepeat ? lastUndone : standing.at(-1);
  if (!landing) throw new Problem("The machine has no record of what to take out.", NOTHING_CHANGED);
  const meetings: [Meeting, LandedPart][] = [];
  for (const part of landing.parts) meetings.push([await meet(order, top, wanted.clone, part.inner), part]);

  if (!isRepeat) {
    const names: Name[] = [];
    const moves: Move[] = [];
    for (const [meeting, part] of meetings) {
      moves.push(...(await moveBack(meeting, part)));
      names.push(...(await stageUndoing(change, meeting, part)));
    }
    await change.make(top, names, moves, { standing: standing.slice(0, -1), lastUndone: landing });
  }
  const wasSentBack = landing.work !== readSealed(order.own)?.id;
  if (wasSentBack) for (const [meeting, part] of meetings) await countAgain(meeting, part);
  return create(LandedSchema, {
    landings: isRepeat ? standing.length : standing.length - 1,
    needsSealing: wasSentBack,
  });
}

async function stageUndoing(
  change: CheckoutChange,
  meeting: Meeting,
  { inner, before, after, modes }: LandedPart,
): Promise<Name[]> {
  const now = await ownersFiles(meeting, after, before);
  const { tree, conflicts } = await meeting.trees.merge(after, now, before);
  if (conflicts.length > 0) {
    throw new Problem(
      `You have since changed the same lines of ${namesInWords(conflicts.map((name) => prefixOf(inner) + name))}. ${NOTHING_CHANGED}`,
      "Take your own edits out of them and undo again, or send the task back and ask it to revert its change.",
    );
  }
  const names = await stageFiles(change, meeting, inner, now, tree);
  for (const [name, mode] of Object.entries(modes)) {
    const staged = prefixOf(inner) + name;
    if (fileAt(change.after, staged)?.isFile()) chmodSync(pathOf(change.after, staged), mode & 0o7777);
  }
  return names;
}

async function moveBack(meeting: Meeting, { commits }: LandedPart): Promise<Move[]> {
  const { original } = meeting;
  if (!commits || !original) return [];
  const { git } = original.repository;
  const { branch, from, to } = commits;
  const refuse = (cause: string, remedy: string) => new Problem(`${cause} ${NOTHING_CHANGED}`, remedy);
  const onBranch = (await currentBranch(git)) || "HEAD";
  if (onBranch !== branch)
    throw refuse(
      `Its commits are on ${branch.replace("refs/heads/", "")}, and you aren't.`,
      "Switch to that branch, and undo again.",
    );
  // The owner has already removed the commits.
  if (original.head === from) return [];

  const isMerge = (
    await lines(git(["rev-list", "--merges", "--first-parent", to, ...(from ? [`^${from}`] : [])]))
  ).includes(to);
  const revert = isMerge ? `-m 1 ${to.slice(0, 12)}` : `${from && `${from.slice(0, 12)}..`}${to.slice(0, 12)}`;
  const remedy = `To take them out with new commits, run \`git revert ${revert}\`.`;
  if (original.head !== to) {
    const isBuiltOn = await isAncestor(git, to, original.head);
    throw isBuiltOn
      ? refuse("You have made commits on top of its own.", remedy)
      : refuse("You have rewritten its commits.", "Take them out with `git revert` or `git rebase`.");
  }
  if ((await lines(git(["for-each-ref", "--contains", to, "refs/remotes"]))).length > 0)
    throw refuse("Its commits have been pushed.", remedy);
  const { move, conflicts } = await planMove(meeting, original, from);
  if (conflicts.length > 0)
    throw refuse(
      `You have staged changes to the same lines of ${namesInWords(conflicts)}.`,
      "Unstage them, and undo again.",
    );
  return [move];
}

/**
 * After a send-back, the task's checkpoint includes the work that was just undone. This removes it from the checkpoint,
 * so that it counts among the task's changes again.
 */
async function countAgain({ checkpoint, trees }: Meeting, { before, after, commits }: LandedPart): Promise<void> {
  const { tree, conflicts } = await trees.merge(after, checkpoint.read("tree").toString().trim(), before);
  removeSync(checkpoint.file("index"), { force: true });
  checkpoint.write("tree", conflicts.length > 0 ? before : tree);
  if (!commits) return;
  checkpoint.write("head", commits.from || (await trees.treeOf("")));
  checkpoint.write("known", checkpoint.read("known").toString().replaceAll(`^${commits.to}\n`, ""));
}
