/** Prepares the owner's own folder for a scope. A scope keeps one checkpoint, which a later Prepare may extend. */
import { existsSync, lstatSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import {
  FolderKind,
  type FolderOrder,
  type Prepare,
  Prepare_Checkpoint,
  type Prepared,
  PreparedSchema,
} from "../../../common/gen/farhand/v1/folder_pb.ts";
import { Problem } from "../../../common/problem.ts";
import {
  type Area,
  areaOf,
  boundsFile,
  type InPlaceBounds,
  inPlaceFolder,
  readBounds,
  writeBounds,
} from "../../policy/in-place-bounds.ts";
import { contains, realPath, relativeName } from "../../policy/real-path.ts";
import { removeSync } from "../../processes/remove.ts";
import { removeFolder } from "../../sandbox/scope-folders.ts";
import { asText, firstFew, type Name, nameOf } from "../file-names.ts";
import { hiddenIn } from "../hidden.ts";
import { readProjectFiles } from "../project-files.ts";
import { indexOf, openRepository, unfinishedOperation } from "../repository.ts";
import { findChanges } from "./changes.ts";
import { FULL_SIZE, QUICK_SIZE, saveFolder } from "./checkpoint.ts";
import { saveGitHistory } from "./git-history.ts";
import { inPlaceFiles } from "./history.ts";
import { repositoriesNear } from "./repositories-near.ts";
import { readSealed } from "./review.ts";
import { keepUndone, recordMoves } from "./send-back.ts";
import { refillCheckpoint } from "./trim.ts";
import { foldersAbove, isWithin } from "./walk.ts";

const MAX_AREAS_NAMED = 10;

/** `checkout` is the top of the checkout that `here` belongs to, if there is one. */
export async function prepareInPlace(
  wanted: Prepare,
  order: FolderOrder,
  here: string,
  checkout: string | undefined,
): Promise<Prepared> {
  const { own } = order;
  const earlier = readBounds(own);
  const goesOn = earlier && contains(earlier.top, here) && (earlier.gitFolder || !checkout);
  if (!goesOn) await requireNoChanges(order);
  const top = goesOn ? earlier.top : (checkout ?? here);
  const repository = (goesOn ? earlier.gitFolder : checkout) ? await openRepository(top) : undefined;
  const sealed = readSealed(own)?.changes;
  const isDiscarded = wanted.checkpoint === Prepare_Checkpoint.RENEW && sealed !== undefined;
  const kept = goesOn && !isDiscarded ? earlier : undefined;
  if (sealed) await keepUndone(own, sealed);
  if (kept && sealed && wanted.checkpoint === Prepare_Checkpoint.STACK) recordMoves(own, top, sealed);
  if (!kept) {
    await removeCheckpoint(own);
    mkdirSync(inPlaceFiles(own).before, { recursive: true });
    if (repository) await saveGitHistory(own, repository);
  }

  const bounds = kept ?? { top, gitFolder: repository?.commonFolder, areas: new Map() };
  const index = repository ? await indexOf(repository.git) : [];
  const tracked = new Set(index.flatMap(({ name }) => [name, ...foldersAbove(name)]));
  const source = { own, bounds, tracked, isHidden: hiddenIn(top, order) };
  const folder = nameOf(relativeName(top, here));
  const limit = wanted.inPlace?.isDefaultFolder && !repository ? QUICK_SIZE : FULL_SIZE;
  if (kept) refillCheckpoint(own, top);
  else saveFolder(source, "", limit);
  if ((kept || folder) && areaOf(bounds, folder) !== "unsaved") saveFolder(source, folder, limit);
  if (wanted.inPlace?.withoutUndo) openWithoutUndo(own, bounds, folder);

  const named = (area: Area) =>
    [...bounds.areas]
      .filter(([name, its]) => its === area && isWithin(name, folder))
      .slice(0, MAX_AREAS_NAMED)
      .map(([name]) => join(top, asText(name)));
  const files = readProjectFiles({ top, here, shownAt: top, staysInside: false });
  const operation = repository && unfinishedOperation(repository);
  return create(PreparedSchema, {
    ...{ kind: repository ? FolderKind.IN_PLACE : FolderKind.PLAIN, path: here, top, origin: top, ...files },
    notes: [...(operation ? [`The owner is in the middle of ${operation} here.`] : []), ...files.notes],
    objectFolders: repository ? [realPath(join(repository.commonFolder, "objects"))] : [],
    repositories: repository ? [] : repositoriesNear(here),
    inPlace: { tooLarge: named("large"), withoutUndo: named("unsaved") },
  });
}

/** The versions that were copied aside stay, because they may be all that is left of an edit of the owner's. */
async function removeCheckpoint(own: string): Promise<void> {
  removeSync(boundsFile(own), { force: true });
  const folder = inPlaceFolder(own);
  for (const path of existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []) {
    if (path === inPlaceFiles(own).versions) continue;
    if (lstatSync(path).isDirectory()) await removeFolder(path);
    else removeSync(path);
  }
}

function openWithoutUndo(own: string, bounds: InPlaceBounds, folder: Name): void {
  for (const [name, area] of bounds.areas) {
    if (area === "large" && isWithin(name, folder)) bounds.areas.set(name, "unsaved");
  }
  writeBounds(own, bounds);
}

/** A scope that moves to another folder gives up its checkpoint, and so the undo of what it has changed. */
export async function requireNoChanges(order: FolderOrder): Promise<void> {
  const bounds = readBounds(order.own);
  const changes = bounds ? (await findChanges(bounds, order)).changes : [];
  if (changes.length === 0) return;
  throw new Problem(
    `The task has changes in ${bounds?.top}, which couldn't be undone after a move: ${firstFew(changes.map(({ name }) => asText(name)))}.`,
    "Put those files back as they were, or leave the other folder to another task.",
  );
}
