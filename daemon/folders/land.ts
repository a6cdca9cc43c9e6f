/** Brings a clone's sealed work into the owner's checkout by a three-way merge: `accept` and `apply`. */
import { existsSync } from "node:fs";
import { create, fromJson, toJson } from "@bufbuild/protobuf";
import {
  FolderKind,
  type FolderOrder,
  type Land,
  Land_Mode,
  type Landed,
  LandedSchema,
} from "../../common/gen/farhand/v1/folder_pb.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { CheckoutChange, type Move, NOTHING_CHANGED } from "./checkout-change.ts";
import { bringCommits, bringLargeFiles } from "./commits.ts";
import { seal } from "./compare.ts";
import { fileAt } from "./copy.ts";
import { asText, type Name } from "./file-names.ts";
import { line, orNothing } from "./git.ts";
import { Conflict, type LandedPart, landingsIn, namesInWords, planMove, stageFiles } from "./landings.ts";
import { type Meeting, meet, ownersFiles, planCommits } from "./meeting.ts";
import { addProducts } from "./products.ts";
import { openCheckout } from "./repository.ts";
import { isAbsent } from "./trees.ts";
import { filesAtFork, prefixOf, readSealed, type Work } from "./work.ts";

const MAX_LEFT_NAMED = 6;

interface PlannedPart extends LandedPart {
  meeting: Meeting;
  work: Work;
  move?: Move | undefined;
  commitCount: number;
  conflicts: Name[];
  /** Its commits conflict, so they can only be left on a branch. */
  leavesCommits: boolean;
}

export async function land(wanted: Land, order: FolderOrder, top: string): Promise<Landed> {
  const { own } = order;
  if (!existsSync(wanted.clone)) throw new Problem("The task's folder is gone from the machine.");
  await openCheckout(top);
  // Version 0.1.0 stored only a patch.
  if (!readSealed(own)) await seal({ top: wanted.clone, own, kind: FolderKind.CLONE });
  const { id, works = [], products = [] } = readSealed(own) ?? {};
  const change = new CheckoutChange(own);
  await change.begin();
  const { standing } = landingsIn(change);
  const isAccepted = wanted.mode === Land_Mode.ACCEPT;
  // It is there if the files were applied before, or if this job is a repeat.
  const earlier = standing.find(({ work }) => work === id);
  if (earlier && (earlier.isAccepted || !isAccepted)) return fromJson(LandedSchema, earlier.result);

  const parts: PlannedPart[] = [];
  for (const work of works) {
    const applied = earlier?.parts.find(({ inner }) => inner === work.inner);
    parts.push(await plan(await meet(order, top, wanted.clone, work.inner), work, wanted, applied));
  }
  const conflicts = parts.flatMap(({ inner, conflicts }) => conflicts.map((name) => prefixOf(inner) + name));
  if (conflicts.length > 0 && !wanted.withMarkers) {
    throw new Conflict(`These files conflict with your own changes: ${namesInWords(conflicts)}.`, NOTHING_CHANGED);
  }

  const result = create(LandedSchema, earlier ? fromJson(LandedSchema, earlier.result) : {});
  const [main] = parts;
  if (main && !earlier) {
    const { tree, left } = await addProducts(main.meeting, main.after, products, wanted.clone);
    main.after = tree;
    result.leftInClone = left.slice(0, MAX_LEFT_NAMED).map(asText);
  }
  const names: Name[] = [];
  for (const part of earlier ? [] : parts)
    names.push(...(await stageFiles(change, part.meeting, part.inner, part.before, part.after)));
  for (const part of isAccepted ? parts : []) await bringTheRest(part, wanted.branch, result);
  const others = standing.filter((landing) => landing !== earlier);
  Object.assign(result, {
    landings: others.length + 1,
    conflicts: namesInWords(conflicts),
    commits: parts.reduce((sum, { commitCount }) => sum + commitCount, 0),
    branch: parts.find(({ commits }) => commits)?.commits?.branch.replace("refs/heads/", "") ?? "",
  });
  const recorded = parts.map(({ inner, before, after, modes, commits }) => ({ inner, before, after, modes, commits }));
  const landing = { work: id, isAccepted, parts: recorded, result: toJson(LandedSchema, result) };
  await change.make(
    top,
    names,
    parts.flatMap(({ move }) => move ?? []),
    { standing: [...others, landing] },
  );
  return result;
}

/** `applied` is there if the files are in the checkout already. */
async function plan(
  meeting: Meeting,
  work: Work,
  { mode, branch }: Land,
  applied: LandedPart | undefined,
): Promise<PlannedPart> {
  const { trees, original, top } = meeting;
  const planned = mode === Land_Mode.ACCEPT && original ? await planCommits(meeting, work, branch) : undefined;
  const commits = planned?.commits;
  const moving =
    original && commits && !commits.conflicts && commits.head !== original.head
      ? await planMove(meeting, original, commits.head)
      : undefined;
  const ofCommits = commits?.conflicts ?? moving?.conflicts ?? [];
  const move = ofCommits.length === 0 ? moving?.move : undefined;
  const onBranch =
    original && move && ((await line(orNothing(original.repository.git(["symbolic-ref", "-q", "HEAD"])))) || "HEAD");
  const part = {
    ...{ meeting, work, move, inner: work.inner, leavesCommits: ofCommits.length > 0 },
    commits: move && onBranch ? { branch: onBranch, from: move.from, to: move.to } : undefined,
    commitCount: move && commits && !commits.conflicts ? commits.count : 0,
  };
  if (applied) return { ...applied, ...part, conflicts: ofCommits };

  const base = planned?.base ?? (await filesAtFork(trees, work, work.fork));
  const before = await ownersFiles(meeting, base, work.files);
  const { tree: after, conflicts } = await trees.merge(base, before, work.files);
  const deleted = (await trees.changes(before, after)).filter(isAbsent);
  const modes = Object.fromEntries(deleted.map(({ name }) => [name, fileAt(top, name)?.mode ?? 0o644]));
  return { ...part, before, after, modes, conflicts: [...conflicts, ...ofCommits] };
}

/** The contents of large files, and branches for the commits that don't land. A failure here doesn't fail the whole. */
async function bringTheRest({ meeting, leavesCommits }: PlannedPart, branch: string, result: Landed): Promise<void> {
  const { original, clone, checkpoint } = meeting;
  if (!original || !clone) return;
  await bringLargeFiles(clone, original.repository);
  try {
    const branches = await bringCommits(clone, original.repository.git, checkpoint, branch, leavesCommits);
    result.branches = [...new Set([...result.branches, ...branches])];
  } catch (error) {
    result.commitsProblem = messageOf(error);
  }
}
