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
import { autorunTest, namedByGit } from "./autorun.ts";
import { CheckoutChange, NOTHING_CHANGED } from "./checkout-change.ts";
import { branchCleaner } from "./clean-branches.ts";
import { bringCommits, bringLargeFiles, newCommits } from "./commits.ts";
import { seal } from "./compare.ts";
import { asText, firstFew, type Name } from "./file-names.ts";
import { type PlannedPart, plan } from "./land-plan.ts";
import { Conflict, type Landing, landingsIn, namesInWords, stageFiles } from "./landings.ts";
import { layerId, layerIds } from "./layers.ts";
import { meet } from "./meeting.ts";
import { addProducts, type Product } from "./products.ts";
import { openCheckout } from "./repository.ts";
import { countUnsigned } from "./signatures.ts";
import { prefixOf, readSealed, requireReviewed, reviewId } from "./work.ts";

const MAX_LEFT_NAMED = 6;

export async function land(wanted: Land, order: FolderOrder, top: string): Promise<Landed> {
  const { own } = order;
  if (!existsSync(wanted.clone)) throw new Problem("The task's folder is gone from the machine.");
  await openCheckout(top);
  // Version 0.1.0 stored only a patch.
  if (!readSealed(own)) await seal({ top: wanted.clone, own, kind: FolderKind.CLONE });
  const { id, works = [], products = [] } = readSealed(own) ?? {};
  requireReviewed(wanted.reviewed, reviewId({ works, products }));
  const change = new CheckoutChange(own);
  await change.begin();
  const { standing } = landingsIn(change);
  const isAccepted = wanted.mode === Land_Mode.ACCEPT;
  // There is an earlier landing if the files were applied before, or if this job is a repeat.
  const earlier = standing.find(({ work }) => work === id);
  if (earlier && (earlier.isAccepted || !isAccepted)) return fromJson(LandedSchema, earlier.result);

  const parts: PlannedPart[] = [];
  for (const work of works) {
    const applied = earlier?.parts.find(({ inner }) => inner === work.inner);
    parts.push(
      await plan(await meet(order, top, wanted.clone, work.inner), work, layerId(own, works), wanted, applied),
    );
  }
  const conflicts = parts.flatMap(({ inner, conflicts }) => conflicts.map((name) => prefixOf(inner) + name));
  if (conflicts.length > 0 && !wanted.withMarkers) {
    throw new Conflict(`These files conflict with your own changes: ${namesInWords(conflicts)}.`, NOTHING_CHANGED);
  }

  const result = create(LandedSchema, earlier ? fromJson(LandedSchema, earlier.result) : {});
  const [main] = parts;
  if (main && !earlier) {
    const replaceable = await untouchedProducts(main, standing, products);
    const [named, made] = [products.length > 0 ? await namedByGit(top) : [], products.map(({ name }) => name)];
    const tests = [top, wanted.clone].map((place) => autorunTest(place, named, made));
    const isAutorun = (name: Name) => tests.some((test) => test(name));
    const { tree, left } = await addProducts(
      { ...main.meeting, isAutorun },
      main.after,
      products,
      wanted.clone,
      replaceable,
    );
    main.after = tree;
    main.before = await main.meeting.trees.edit(main.before, [], { top, names: replaceable });
    result.leftInClone = [...(await hiddenChanges(parts)), ...left].slice(0, MAX_LEFT_NAMED).map(asText);
  }
  const names: Name[] = [];
  for (const { meeting, inner, before, after, rest } of parts)
    names.push(...(await stageFiles(change, meeting, inner, rest?.now ?? before, rest?.wanted ?? after)));
  for (const part of isAccepted ? parts : []) await bringTheRest(part, wanted.branch, result);
  for (const part of parts) result.unsignedCommits += await countUnsigned(part);
  const others = standing.filter((landing) => landing !== earlier);
  Object.assign(result, {
    landings: others.length + 1,
    layers: earlier ? result.layers : layerIds(own, works).filter((layer) => !wanted.takenLayers.includes(layer)),
    conflicts: namesInWords(conflicts),
    commits: parts.reduce((sum, { commitCount }) => sum + commitCount, 0),
    branch: parts.find(({ commits }) => commits)?.commits?.branch.replace("refs/heads/", "") ?? "",
  });
  const recorded = parts.map(({ inner, before, after, modes, conflicts, commits }) => ({
    inner,
    before,
    after,
    modes,
    conflicts,
    commits,
  }));
  const landing = { work: id, isAccepted, parts: recorded, result: toJson(LandedSchema, result) };
  await change.make(
    top,
    names,
    parts.flatMap(({ move }) => move ?? []),
    { standing: [...others, landing] },
  );
  return result;
}

/** The products that an earlier landing brought, and that the owner hasn't changed. */
async function untouchedProducts({ meeting }: PlannedPart, standing: Landing[], products: Product[]): Promise<Name[]> {
  const { trees, top } = meeting;
  const made = new Set(products.map(({ name }) => name));
  const untouched: Name[] = [];
  for (const { before, after } of made.size > 0 ? standing.flatMap(({ parts }) => parts.slice(0, 1)) : []) {
    const names = (await trees.changes(before, after)).map(({ name }) => name).filter((name) => made.has(name));
    const now = await trees.edit(after, [], { top, names });
    const changed = new Set((await trees.changes(after, now)).map(({ name }) => name));
    untouched.push(...names.filter((name) => !changed.has(name)));
  }
  return untouched;
}

/** The files with hidden names that would otherwise be brought. */
async function hiddenChanges(parts: PlannedPart[]): Promise<Name[]> {
  const names: Name[] = [];
  for (const { meeting, inner, before, after } of parts) {
    for (const { name } of await meeting.trees.changes(before, after))
      if (meeting.isHidden(name)) names.push(prefixOf(inner) + name);
  }
  return names;
}

/**
 * Brings LFS contents, and creates branches for commits that don't land. Failing to create those doesn't fail accept.
 */
async function bringTheRest(
  { meeting, leavesCommits, work }: PlannedPart,
  branch: string,
  result: Landed,
): Promise<void> {
  const { original, clone, checkpoint, trees } = meeting;
  if (clone && !original && (await newCommits(clone, checkpoint, "unpushed")).length > 0)
    result.commitsProblem = `${work.inner.slice(2)} is a new repository, whose history stays in ${clone.top} for a week`;
  if (!original || !clone) return;
  await bringLargeFiles(clone, original.repository);
  try {
    const cleaned = await branchCleaner(trees, clone, checkpoint, work);
    const { git } = original.repository;
    const { names, withheld } = await bringCommits(clone, git, checkpoint, branch, leavesCommits, cleaned);
    result.branches = [...new Set([...result.branches, ...names])];
    if (withheld.length > 0)
      result.commitsProblem = `those on ${firstFew(withheld)} can't be separated from your uncommitted changes, and stay in ${clone.top} for a week`;
  } catch (error) {
    result.commitsProblem = messageOf(error);
  }
}
