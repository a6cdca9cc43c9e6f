/** Finds what has changed since the checkpoint. */

import { randomUUID } from "node:crypto";
import { closeSync, copyFileSync, existsSync, fsyncSync, openSync, readdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { counted } from "../../common/amounts.ts";
import { renameOver, writePrivateFile } from "../../common/atomic-write.ts";
import { FolderKind, type Sealed, SealedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { recordedAutorun } from "../policy/autorun-record.ts";
import { relativeName } from "../policy/real-path.ts";
import { autorunTest } from "./autorun.ts";
import { AutorunReview } from "./autorun-review.ts";
import { Checkpoint, emptyTree } from "./checkpoint.ts";
import { newCommits } from "./commits.ts";
import { fileAt } from "./copy.ts";
import { disarm } from "./disarm.ts";
import { asText, type Name, namesIn } from "./file-names.ts";
import { orNothing } from "./git.ts";
import { layerId, reworkedFiles } from "./layers.ts";
import { lineCountsIn } from "./line-counts.ts";
import { differingBeyondLineEnds } from "./line-ends.ts";
import { Overview } from "./overview.ts";
import { countsIn } from "./patch.ts";
import { type Product, productsIn } from "./products.ts";
import { type Place, readWork } from "./read-work.ts";
import { indexOf, objectFormatOf, repositoriesIn, statusOf } from "./repository.ts";
import type { Outline } from "./review/entry.ts";
import { historyOf } from "./review/history.ts";
import { storedFiles } from "./stored-files.ts";
import type { Trees } from "./trees.ts";
import { leftUncommitted } from "./uncommitted.ts";
import { filesAtFork, prefixOf, type SealedWork, type Work } from "./work.ts";

const MAX_REVERTED_NAMED = 6;

/** Writes the changes to the file `patch`. Changes carried over from before the checkpoint come first. */
export async function writePatch(place: Place, patch: string) {
  const { top, own, kind } = place;
  const { earlierPatch } = storedFiles(own);
  if (existsSync(earlierPatch)) copyFileSync(earlierPatch, patch);
  else writeFileSync(patch, "");
  const [repositories, objectFormat] = await Promise.all([repositoriesIn(top), objectFormatOf(top)]);
  const output = openSync(patch, "a");
  const found = { works: [] as Work[], uncommitted: 0, reverted: [] as string[], unpushed: 0, made: 0, aside: 0 };
  const [overview, ignored] = [new Overview(), [] as Name[]];
  const histories: Awaited<ReturnType<typeof historyOf>>[] = [];
  /** Maps each file in the patch, named from the top, to the reason its text isn't shown. Empty if it is shown. */
  const inPatch = new Map<Name, string>();
  /** The commit that the checkpoints record for each submodule, by path. */
  const pinned = new Map<string, string>();

  for (const inner of repositories) {
    const checkpoint = new Checkpoint(own, inner, objectFormat);
    const { work, raw, trees, clone, mayCommitOwners } = await readWork(place, inner, checkpoint, pinned.get(inner));
    found.works.push(work);
    for (const { name, object, isSubmodule } of repositories.length > 1 ? await indexOf(raw) : []) {
      if (isSubmodule) pinned.set(`${inner}/${asText(name)}`, object);
    }
    const base = await filesAtFork(trees, work, work.fork);
    const prefix = `${inner.slice(1)}/`;
    const diff = ["diff-tree", "-r", "--ignore-submodules", `--src-prefix=a${prefix}`, `--dst-prefix=b${prefix}`];
    // The patch of a task in place is also applied, file by file, so it has no renames.
    const compared = [...(kind === FolderKind.CLONE ? ["-M"] : []), base, work.files];
    await raw([...diff, "--patch", "--binary", ...compared], { output });

    const differing = async (one: string, other: string) =>
      new Set(namesIn(await orNothing(raw([...diff, "-z", "--name-only", one, other]))));
    const [changed, committed, notInHead, owners] = await Promise.all([
      differing(base, work.files),
      differing(work.fork, work.head || work.fork),
      differing(work.head || (await emptyTree(raw)), work.files),
      differing(work.fork, base),
    ]);
    const counts = lineCountsIn(namesIn(await raw([...diff, "-z", "--numstat", ...compared])));
    for (const { name, oldName, isBinary } of counts) {
      if (oldName) inPatch.set(prefixOf(inner) + oldName, "");
      inPatch.set(prefixOf(inner) + name, isBinary ? "binary to git" : oldName ? "renamed" : "");
    }
    const loose = [...notInHead].filter((name) => changed.has(name) || committed.has(name));
    const made =
      clone && existsSync(checkpoint.file("known")) ? await newCommits(clone, checkpoint, "behind HEAD") : [];
    found.made += made.length;
    found.uncommitted += (clone && made.length > 0 ? await leftUncommitted(clone, trees, work, loose) : loose).length;
    const marked = new Set(namesIn(checkpoint.read("marked")));
    const shared = [...changed].filter((name) => owners.has(name) && !marked.has(name));
    for (const name of await revertedAmong(shared, trees, work, base))
      found.reverted.push(asText(prefixOf(inner) + name));
    await overview.add(trees, work, base, [...changed], mayCommitOwners);
    overview.addReworked((await reworkedFiles(trees, own, work)).map((name) => prefixOf(inner) + name));
    if (kind !== FolderKind.CLONE) continue;
    histories.push(await historyOf(trees.git, work, changed, mayCommitOwners ? new Set() : owners));
    for (const name of (await statusOf(raw)).ignored) ignored.push(prefixOf(inner) + name);
    if (!clone) continue;
    const unpushed = await newCommits(clone, checkpoint, "unpushed");
    const behindHead = new Set(made);
    found.unpushed += unpushed.length;
    found.aside += unpushed.filter((commit) => !behindHead.has(commit)).length;
  }
  fsyncSync(output);
  closeSync(output);
  const products = kind === FolderKind.CLONE ? productsIn(top, own, ignored) : [];
  const others = histories.flatMap(({ others }) => others);
  const autorun = reviewAutorun(
    place,
    inPatch,
    products,
    others.map(({ name }) => name),
  );
  const text = autorun.text() + overview.text(products.map(({ name }) => name));
  const aside = `It has ${counted(found.aside, "commit")} on other branches or in its stash, not shown here. Accept puts these on new branches.`;
  const outline: Outline = {
    commits: histories.flatMap(({ commits }) => commits),
    commitCount: histories.reduce((sum, { commitCount }) => sum + commitCount, 0),
    others,
    autorun: autorun.rows,
    notes: [...overview.reminders, ...(found.aside > 0 ? [aside] : [])],
  };
  return { ...found, products, autorun: autorun.names, overview: text, outline };
}

/** The files where the task has reverted the owner's uncommitted changes, as a stash or a reset does. */
async function revertedAmong(names: Name[], trees: Trees, { fork, files }: Work, base: string): Promise<Name[]> {
  if (names.length === 0) return [];
  const editedIn = async (tree: string) =>
    differingBeyondLineEnds(trees.git, fork, await trees.take(fork, tree, names));
  const [before, after] = await Promise.all([editedIn(base), editedIn(files)]);
  return names.filter((name) => before.has(name) && !after.has(name));
}

/** Builds the autorun part of the review, and sets `isShown` on the products whose content it shows. */
function reviewAutorun(
  { top, own }: Place,
  inPatch: Map<Name, string>,
  products: Product[],
  inCommits: Name[],
): AutorunReview {
  const review = new AutorunReview();
  const isAutorun = autorunTest(top, recordedAutorun(own), [
    ...inPatch.keys(),
    ...inCommits,
    ...products.map(({ name }) => name),
  ]);
  for (const [name, whyUnshown] of [...inPatch].filter(([name]) => isAutorun(name))) {
    if (!fileAt(top, name)) review.add(name, "deleted");
    else if (whyUnshown) review.show(name, [top, name], whyUnshown, "");
    else review.add(name);
  }
  for (const name of inCommits) if (!inPatch.has(name) && isAutorun(name)) review.add(name, "changed only by commits");
  for (const product of products.filter(({ name }) => isAutorun(name))) {
    const { name, folder, inFolder } = product;
    product.isShown = review.show(name, [folder, inFolder], "ignored by git", ", so it stays in the clone");
  }
  return review;
}

/** Stores the changes for the owner's verdict. */
export async function seal(place: Place): Promise<Sealed> {
  const { top, own, kind } = place;
  if (kind === FolderKind.SCRATCH) return create(SealedSchema, { files: filesIn(top).length });
  const stored = storedFiles(own);
  // Disarm first, so that no failure below leaves the task's git settings in effect.
  if (kind === FolderKind.CLONE) await disarmAll(top);
  const draft = `${stored.patch}.new`;
  const { works, products, autorun, overview, outline, uncommitted, reverted, unpushed, made, aside } =
    await writePatch(place, draft);
  const pushed = made > 0 && unpushed + uncommitted === 0;
  writePrivateFile(stored.overview, overview);
  writePrivateFile(stored.outline, JSON.stringify(outline));
  renameOver(draft, stored.patch);
  writePrivateFile(stored.sealed, JSON.stringify({ id: randomUUID(), works, products, pushed } satisfies SealedWork));

  const { names, added, removed } = await countsIn(stored.patch);
  const isBeside = (name: string) => name !== basename(top) && !/^\.(checkpoint|borrowed|overlays)$/.test(name);
  const hasFilesBeside = kind === FolderKind.CLONE && readdirSync(own).some(isBeside);
  return create(SealedSchema, {
    ...{
      files: names.length,
      addedLines: added,
      removedLines: removed,
      commits: unpushed,
      pushed,
      products: products.length,
    },
    autorun,
    reverted: reverted.slice(0, MAX_REVERTED_NAMED),
    hasFilesBeside,
    layer: products.length + aside === 0 && !hasFilesBeside ? layerId(own, works) : "",
  });
}

export async function disarmAll(clone: string): Promise<void> {
  for (const inner of await repositoriesIn(clone)) await disarm(clone, join(clone, inner));
}

/** Every file under `top` as "./PATH", sorted. */
export function filesIn(top: string): string[] {
  const entries = readdirSync(top, { recursive: true, withFileTypes: true }).filter((entry) => !entry.isDirectory());
  return entries.map(({ parentPath, name }) => `./${relativeName(top, join(parentPath, name))}`).sort();
}
