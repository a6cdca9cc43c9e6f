/** Prepares the folder where a scope works. A repeated job starts over unless the last step was recorded. */

import {
  accessSync,
  constants,
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { basename, join, normalize, relative } from "node:path";
import { create, fromJsonString, toJsonString } from "@bufbuild/protobuf";
import { writePrivateFile } from "../../common/atomic-write.ts";
import {
  FolderKind,
  type FolderOrder,
  type Prepare,
  Prepare_Checkpoint,
  type Prepared,
  PreparedSchema,
} from "../../common/gen/farhand/v1/folder_pb.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { checkpointFolder, overlaysFolder } from "../policy/own-folder.ts";
import { contains } from "../policy/real-path.ts";
import { removeSync } from "../processes/remove.ts";
import { removeFolder } from "../sandbox/scope-folders.ts";
import { catchUp } from "./catch-up.ts";
import { Checkpoint, takeCheckpoint } from "./checkpoint.ts";
import { cloneProject } from "./clone-project.ts";
import { isSelfContained } from "./committed-objects.ts";
import { rearm } from "./disarm.ts";
import { gitIn, line, succeeds } from "./git.ts";
import { prepareInPlace, requireNoChanges } from "./in-place/prepare.ts";
import { inherit } from "./inherit.ts";
import { readOriginal } from "./original.ts";
import { readProjectFiles, setupLine } from "./project-files.ts";
import { objectFormatOf, openRepository, repositoriesIn, requireModest, unfinishedOperation } from "./repository.ts";
import { storedFiles } from "./stored-files.ts";

const NOT_CAUGHT_UP =
  "Your clone was not brought up to date, because a git folder in it is broken or leads outside it.";

export async function prepare(wanted: Prepare, order: FolderOrder): Promise<Prepared> {
  const { own } = order;
  const here = realpathSync(".");
  if (existsSync(storedFiles(own).prepared)) return resumeClone(wanted, order, here);
  const top = await topOf(here);
  const inOwners = (top: string) => readProjectFiles({ top, here, shownAt: top, staysInside: false });
  const plain = () => ({
    kind: FolderKind.PLAIN,
    path: here,
    top: here,
    origin: top ?? here,
    ...inOwners(top ?? here),
  });

  if (!isWritable(own)) {
    if (!wanted.committedOnly) return create(PreparedSchema, { ...plain(), inPlace: {} });
    throw new Problem("The machine's profile is read-only, so an outsider's task can't have a folder of its own.");
  }
  if (wanted.wanted === FolderKind.SCRATCH || (!top && wanted.committedOnly)) {
    const path = join(own, "scratch");
    mkdirSync(path, { recursive: true });
    return create(PreparedSchema, { kind: FolderKind.SCRATCH, path, top: path, origin: here });
  }
  if (top && wanted.wanted !== FolderKind.IN_PLACE) {
    await requireNoChanges(order);
    return makeClone(wanted, order, top, here);
  }
  if (!top || !existsSync(storedFiles(own).ready)) return prepareInPlace(wanted, order, here, top);

  // An earlier release took this checkpoint.
  const { repository, status } = await readOriginal(await openRepository(top), order);
  requireModest(top, status.changed);
  await renewCheckpoint(top, own, wanted.checkpoint);
  const files = inOwners(top);
  const operation = unfinishedOperation(repository);
  const notes = [...(operation ? [`The owner is in the middle of ${operation} here.`] : []), ...files.notes];
  return create(PreparedSchema, { kind: FolderKind.IN_PLACE, path: here, top, origin: top, ...files, notes });
}

/** The top of the checkout that a folder belongs to. A folder that git ignores belongs to none. */
async function topOf(here: string): Promise<string | undefined> {
  const git = gitIn(here);
  const printed = await line(git(["rev-parse", "--show-toplevel"])).catch((error) => {
    if (!existsSync(join(here, ".git"))) return undefined;
    throw new Problem(`Git can't read the repository in ${here}: ${messageOf(error)}`);
  });
  // Git for Windows prints C:/code.
  const top = printed && normalize(printed);
  if (!top || top === here) return top;
  return (await succeeds(git(["check-ignore", "-q", "."], { env: { GIT_LITERAL_PATHSPECS: "0" } }))) ? undefined : top;
}

async function makeClone(wanted: Prepare, order: FolderOrder, from: string, here: string): Promise<Prepared> {
  const { own, keepsPath } = order;
  const stored = storedFiles(own);
  const hasFiles = existsSync(stored.ready);
  // Names that start with a dot are reserved in the scope's folder.
  const to = join(own, hasFiles ? basename(from) : basename(from).replace(/^\./, "_"));
  const path = join(to, relative(from, here));
  for (const leftover of hasFiles ? [] : [to, checkpointFolder(own), overlaysFolder(own)]) await removeFolder(leftover);

  const cloned = await cloneProject({ order, wanted, from, to, hasFiles });
  if (hasFiles) await renewCheckpoint(to, own, wanted.checkpoint);
  mkdirSync(path, { recursive: true });
  const { inherited, notes } = await inherit(order, wanted, from, to);
  const shownAt = keepsPath ? from : to;
  // The owner's own rules may lie in an overlay, which only the task's jobs see.
  const files = wanted.committedOnly
    ? readProjectFiles({ top: to, here: path, shownAt, staysInside: true })
    : readProjectFiles({ top: from, here, shownAt, staysInside: false });
  const result = create(PreparedSchema, {
    ...{ kind: FolderKind.CLONE, path, top: to, origin: from, keepsPath, setup: setupLine(to), inherited },
    ...{ ...cloned, ...files, notes: [...cloned.notes, ...files.notes] },
  });
  writePrivateFile(stored.prepared, toJsonString(PreparedSchema, result));
  writeFileSync(stored.ready, "");
  // These notes are not stored, since they no longer hold when the task is sent back.
  return { ...result, notes: [...notes, ...result.notes] };
}

/** Resumes a clone that is already complete. If the original checkout has moved, the clone isn't brought up to date. */
async function resumeClone(wanted: Prepare, order: FolderOrder, here: string): Promise<Prepared> {
  const { own } = order;
  const stored = storedFiles(own);
  const result = fromJsonString(PreparedSchema, readFileSync(stored.prepared, "utf8"), { ignoreUnknownFields: true });
  const isTaken = wanted.checkpoint === Prepare_Checkpoint.RENEW;
  writeFileSync(stored.ready, "");
  // Ignored files from before this moment no longer count as the task's products.
  if (isTaken) utimesSync(stored.prepared, new Date(), new Date());
  const hasOriginal = wanted.checkout === result.origin && existsSync(join(result.origin, ".git"));
  if (hasOriginal && (!wanted.committedOnly || (await isSelfContained(own, result.top)))) {
    const { notes, hasUncommitted } = await catchUp(order, wanted, result.top, isTaken);
    const lasting = result.notes.filter((note) => !note.startsWith("The owner"));
    return { ...result, hasUncommitted, notes: [...new Set(notes), ...lasting] };
  }
  await renewCheckpoint(result.top, own, wanted.checkpoint);
  for (const inner of await repositoriesIn(result.top)) await rearm(result.top, join(result.top, inner));
  const notes = hasOriginal ? [...result.notes, NOT_CAUGHT_UP] : result.notes;
  // A job that starts in the original may be repeating one that was interrupted before it linked the objects.
  return { ...result, notes, objectFolders: contains(own, here) ? [] : result.objectFolders };
}

async function renewCheckpoint(top: string, own: string, how: Prepare_Checkpoint): Promise<void> {
  const stored = storedFiles(own);
  if (existsSync(stored.ready) && how === Prepare_Checkpoint.UNSPECIFIED) return;
  const objectFormat = await objectFormatOf(top);
  for (const inner of await repositoriesIn(top))
    await takeCheckpoint(join(top, inner), new Checkpoint(own, inner, objectFormat));
  removeSync(stored.earlierPatch, { force: true });
  if (how === Prepare_Checkpoint.STACK && existsSync(stored.patch)) copyFileSync(stored.patch, stored.earlierPatch);
  writeFileSync(stored.ready, "");
}

function isWritable(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
