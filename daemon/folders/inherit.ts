/**
 * Merges the sealed work of earlier tasks into a new clone. The checkpoint stays at the owner's files, so that work is
 * among the clone's changes and is reviewed with them.
 */
import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fromJsonString } from "@bufbuild/protobuf";
import { type FolderOrder, type Prepare, PreparedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { Problem } from "../../common/problem.ts";
import { borrowedFolder } from "../policy/own-folder.ts";
import { borrowedObjects } from "./borrow-objects.ts";
import { Checkpoint } from "./checkpoint.ts";
import { bringLargeFiles } from "./commits.ts";
import { isSelfContained, wasGiven } from "./committed-objects.ts";
import { type Name, nameList } from "./file-names.ts";
import { shareObjects } from "./git.ts";
import { namesInWords } from "./landings.ts";
import { layerId, layersBeyond, sharedBase } from "./layers.ts";
import { type Meeting, meet, planCommits } from "./meeting.ts";
import { moveHead, writeFiles } from "./move-clone.ts";
import { guardOwnersWork } from "./owners-work.ts";
import { headOf, objectFormatOf, openRepository, repositoriesIn } from "./repository.ts";
import { storedFiles } from "./stored-files.ts";
import { TASKS_VERSION } from "./trees.ts";
import { type Layer, prefixOf, readSealed, type Work } from "./work.ts";

interface Earlier {
  scope: string;
  own: string;
  top: string;
  id: string;
  works: Work[];
}

/**
 * `from` is the owner's checkout, and `to` is the new clone. Returns the scopes whose work was merged in, and notes for
 * the Worker.
 */
export async function inherit(order: FolderOrder, wanted: Prepare, from: string, to: string) {
  const sources: Earlier[] = [];
  for (const own of order.earlierFolders) sources.push(...(await readEarlier(own, from, wanted.committedOnly)));
  if (sources.length === 0) return { inherited: [], notes: [] };

  const repositories = await repositoriesIn(to);
  for (const { scope, works } of sources.filter(({ id }) => !wanted.takenLayers.includes(id))) {
    const added = works.find(({ inner, startFiles, files }) => !repositories.includes(inner) && files !== startFiles);
    if (added) {
      throw new Problem(
        `${scope} has changes in the repository ${added.inner.slice(2)}, which the checkout doesn't have.`,
        "Accept that task first, and then send this one back.",
      );
    }
  }
  const notes: string[] = [];
  for (const inner of repositories)
    notes.push(...(await mergeInto(await meet(order, from, to, inner), inner, sources, wanted)));
  return { inherited: sources.map(({ scope }) => scope), notes };
}

/** Empty if that scope worked on another checkout. */
async function readEarlier(own: string, checkout: string, committedOnly: boolean): Promise<Earlier[]> {
  const [scope, sealed, { prepared }] = [basename(own), readSealed(own), storedFiles(own)];
  if (!sealed || !existsSync(prepared)) throw new Problem(`The changes of ${scope} are gone from the machine.`);
  const { origin, top } = fromJsonString(PreparedSchema, readFileSync(prepared, "utf8"), { ignoreUnknownFields: true });
  if (origin !== checkout) return [];
  if (committedOnly && !wasGiven(new Checkpoint(own, ".", await objectFormatOf(checkout))))
    throw new Problem(
      `The clone of ${scope} has the owner's private files, and this task rests on an outsider's word.`,
    );
  if (committedOnly && !(await isSelfContained(own, top)))
    throw new Problem(`A git folder in the clone of ${scope} is broken or leads outside it.`);
  shareObjects(readdirSync(borrowedFolder(own)).map((index) => borrowedObjects(own, Number(index))));
  return [{ scope, own, top, id: layerId(own, sealed.works), works: sealed.works }];
}

/** Merges the earlier work into one repository of the clone. Returns notes for the Worker. */
async function mergeInto(meeting: Meeting, inner: string, sources: Earlier[], wanted: Prepare): Promise<string[]> {
  const { original, clone, checkpoint, trees } = meeting;
  if (!original || !clone) return [];
  const [start, startFiles] = [await headOf(clone.git), checkpoint.read("tree").toString().trim()];
  let [head, files] = [start, startFiles];
  const layers: Layer[] = [];
  const conflicts: Name[] = [];
  const notes: string[] = [];

  for (const { scope, own, top, id, works } of sources) {
    const work = works.find((work) => work.inner === inner);
    const present = [...wanted.takenLayers, ...layers.map((layer) => layer.id)];
    if (!work || present.includes(id)) continue;
    const theirs = {
      clone: await openRepository(join(top, inner)).catch(() => undefined),
      checkpoint: new Checkpoint(own, inner, await objectFormatOf(meeting.top)),
    };
    shareObjects([theirs.checkpoint.objects, ...(theirs.clone ? [join(theirs.clone.commonFolder, "objects")] : [])]);
    if (theirs.clone) await bringLargeFiles(theirs.clone, clone);
    // Plan as for an accept, with the new clone in the place of the owner's checkout.
    const { base, commits } = await planCommits(
      { ...meeting, ...theirs, original: { ...original, head } },
      work,
      scope,
    );
    if (commits.conflicts) notes.push(`The commits of ${scope} didn't fit here, so their changes are uncommitted.`);
    else head = commits.head;
    const merged = await trees.merge((await sharedBase(trees, work, id, present)) ?? base, files, work.files);
    files = merged.tree;
    conflicts.push(...merged.conflicts, ...work.unresolved);
    layers.push(...(await layersBeyond(trees, work, id, base, present)));
  }
  if (layers.length === 0) return notes;

  await keepObjects(meeting, layers, start);
  checkpoint.write("layers", JSON.stringify(layers));
  checkpoint.write("conflicts", nameList(conflicts));
  await writeFiles(meeting, clone.top, startFiles, files);
  if (head !== start) await moveHead(meeting, clone, head, start);
  if (head !== start && !wanted.committedOnly) await guardOwnersWork(original, clone.top, checkpoint, trees);
  if (conflicts.length > 0) {
    const names = namesInWords(conflicts.map((name) => prefixOf(inner) + name));
    notes.push(
      `The earlier tasks' changes conflict with each other or with the owner's. First resolve the markers in: ${names}. Of a binary file, the second version is NAME${TASKS_VERSION}: settle it, and delete that.`,
    );
  }
  return notes;
}

/** Copies the layers' objects into the checkpoint, because the earlier tasks' folders may be deleted first. */
async function keepObjects({ trees, checkpoint }: Meeting, layers: Layer[], start: string): Promise<void> {
  const folder = join(checkpoint.objects, "pack");
  mkdirSync(folder, { recursive: true });
  const wanted = layers.flatMap(({ base, files }) => [base, files]);
  const input = [...wanted, ...(start ? [`^${start}^{tree}`] : []), ""].join("\n");
  await trees.git(["pack-objects", "-q", "--revs", "--non-empty", "--missing=allow-any", join(folder, "pack")], {
    input,
  });
}
