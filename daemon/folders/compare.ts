/** Finds what has changed since the checkpoint. */

import {
  closeSync,
  copyFileSync,
  existsSync,
  fsyncSync,
  openSync,
  readdirSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { basename, join, relative } from "node:path";
import { create } from "@bufbuild/protobuf";
import { FolderKind, type Sealed, SealedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { overlaysOf } from "../policy/overlay-record.ts";
import { Checkpoint, copyIndex, emptyTree, indexFiles } from "./checkpoint.ts";
import { newCommits } from "./commits.ts";
import { copyBetween, hasPlainWay } from "./copy.ts";
import { disarm } from "./disarm.ts";
import { asText, type Name, nameOf, namesIn } from "./file-names.ts";
import { type Git, line, orNothing, shareObjects } from "./git.ts";
import { countsIn } from "./patch.ts";
import { rawGit, scratchFolder } from "./raw-git.ts";
import { headOf, indexOf, objectFormatOf, openRepository, repositoriesIn } from "./repository.ts";
import { storedFiles } from "./stored-files.ts";

const MAX_REVERTED_NAMED = 6;

interface Place {
  top: string;
  own: string;
  kind: FolderKind;
}

/** Writes the changes to the file `patch`, after those from before the checkpoint that are still listed. */
export async function writePatch({ top, own, kind }: Place, patch: string) {
  const { earlierPatch } = storedFiles(own);
  if (existsSync(earlierPatch)) copyFileSync(earlierPatch, patch);
  else writeFileSync(patch, "");
  const [repositories, objectFormat] = await Promise.all([repositoriesIn(top), objectFormatOf(top)]);
  const output = openSync(patch, "a");
  const found = { repositories, uncommitted: 0, reverted: [] as string[], unpushed: 0, made: 0 };
  /** The commits at which the checkpoints have submodules, by path. */
  const pinned = new Map<string, string>();

  for (const inner of repositories) {
    const [workTree, checkpoint] = [join(top, inner), new Checkpoint(own, inner, objectFormat)];
    const repository = await openRepository(workTree).catch(() => undefined);
    if (repository) shareObjects([join(repository.commonFolder, "objects")]);
    const index = join(scratchFolder(), "index");
    const raw = (await rawGit(repository))({ workTree, index, objects: checkpoint.objects });
    // A repository with no checkpoint is new, or is a submodule that the task has initialised.
    const unrecorded = pinned.get(inner) ?? (await emptyTree(raw));
    const [before, start] = [checkpoint.read("tree"), checkpoint.read("head")].map(
      (id) => id.toString().trim() || unrecorded,
    );
    if (!before || !start) continue;
    if (existsSync(checkpoint.file("index"))) copyIndex(checkpoint.file("index"), index);
    else await raw(["read-tree", before]);
    if (repositories.length > 1) {
      for (const { name, object, isSubmodule } of await indexOf(raw))
        if (isSubmodule) pinned.set(`${inner}/${asText(name)}`, object);
    }

    const tracked = repository ? await indexOf(repository.git).catch(() => []) : [];
    const forced = repository && kind === FolderKind.CLONE ? await addedThoughIgnored(repository.git) : [];
    if (inner === ".") copyOutOfOverlays(top, own, forced);
    await indexFiles(raw, workTree, checkpoint, tracked, forced);
    const after = await line(raw(["write-tree", "--missing-ok"]));
    const prefix = `${inner.slice(1)}/`;
    const diff = ["diff-tree", "-r", "--ignore-submodules", `--src-prefix=a${prefix}`, `--dst-prefix=b${prefix}`];
    await raw([...diff, "--patch", "--binary", before, after], { output });

    const differing = async (one: string, other: string) =>
      new Set(namesIn(await orNothing(raw([...diff, "-z", "--name-only", one, other]))));
    const head = (repository && (await headOf(repository.git))) || (await emptyTree(raw));
    const [changed, notInHead, owners, sinceStart] = await Promise.all([
      differing(before, after),
      differing(head, after),
      differing(start, before),
      differing(start, after),
    ]);
    found.uncommitted += [...changed].filter((name) => notInHead.has(name)).length;
    // What the owner had changed and the task has put back, as a stash or a reset does.
    for (const name of owners) if (!sinceStart.has(name)) found.reverted.push((prefix + asText(name)).slice(1));
    if (!repository || kind !== FolderKind.CLONE) continue;
    found.unpushed += (await newCommits(repository, checkpoint, "unpushed")).length;
    if (existsSync(checkpoint.file("known")))
      found.made += (await newCommits(repository, checkpoint, "behind HEAD")).length;
  }
  fsyncSync(output);
  closeSync(output);
  return found;
}

const addedThoughIgnored = async (git: Git) =>
  namesIn(await orNothing(git(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])));

/** This program doesn't see the overlays, so the files in them that the task has added to git are put where it looks. */
function copyOutOfOverlays(top: string, own: string, names: Name[]): void {
  for (const { path, store } of overlaysOf(own)) {
    const prefix = nameOf(`${path}/`);
    for (const name of names.filter((name) => name.startsWith(prefix))) {
      if (hasPlainWay(top, name)) copyBetween(join(store, "upper"), join(top, path), name.slice(prefix.length));
    }
  }
}

/** Stores the changes for apply and undo. */
export async function seal(place: Place): Promise<Sealed> {
  const { top, own, kind } = place;
  if (kind === FolderKind.SCRATCH) return create(SealedSchema, { files: filesIn(top).length });
  const stored = storedFiles(own);
  // First, so that no failure below leaves the task's settings in force.
  if (kind === FolderKind.CLONE) for (const inner of await repositoriesIn(top)) await disarm(top, join(top, inner));
  const draft = `${stored.patch}.new`;
  const { repositories, uncommitted, reverted, unpushed, made } = await writePatch(place, draft);
  writeFileSync(stored.repositories, repositories.map((inner) => `${inner}\n`).join(""));
  rmSync(stored.staging, { recursive: true, force: true });
  renameSync(draft, stored.patch);

  const { names, added, removed } = await countsIn(stored.patch);
  const isBeside = (name: string) => name !== basename(top) && !/^\.(checkpoint|borrowed|overlays)$/.test(name);
  return create(SealedSchema, {
    ...{ files: names.length, addedLines: added, removedLines: removed, commits: unpushed },
    pushed: made > 0 && unpushed + uncommitted === 0,
    reverted: reverted.slice(0, MAX_REVERTED_NAMED),
    hasFilesBeside: kind === FolderKind.CLONE && readdirSync(own).some(isBeside),
  });
}

/** As "./PATH", sorted. */
export function filesIn(top: string): string[] {
  const entries = readdirSync(top, { recursive: true, withFileTypes: true }).filter((entry) => !entry.isDirectory());
  return entries.map(({ parentPath, name }) => `./${relative(top, join(parentPath, name))}`).sort();
}
