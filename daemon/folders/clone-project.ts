/** Clones the owner's checkout with the repositories inside it, and equips the clone to work as the checkout does. */

import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { FolderOrder, Prepare } from "../../common/gen/farhand/v1/folder_pb.ts";
import { contains, relativeName } from "../policy/real-path.ts";
import type { Setting } from "../sandbox/git-config-text.ts";
import { borrowedObjects } from "./borrow-objects.ts";
import { Checkpoint, takeCheckpoint } from "./checkpoint.ts";
import { createRepository, fillWithCommitted, fillWithOwners } from "./clone.ts";
import { copyGitFiles, writeSettings } from "./clone-settings.ts";
import { committedObjects, knownCommits, packCommitted } from "./committed-objects.ts";
import { asText, firstFew, type Name, nameOf } from "./file-names.ts";
import { filterNames } from "./filters.ts";
import { lines, repositoryAt, shareObjects, unshareObjects } from "./git.ts";
import { settingIn } from "./git-config.ts";
import { carryCommittedHooks, carryHooks } from "./hooks.ts";
import { IgnoredFiles, withWholeFolders } from "./ignored.ts";
import { linkedFolders } from "./linked-folders.ts";
import { type Original, readOriginal } from "./original.ts";
import { guardOwnersWork } from "./owners-work.ts";
import {
  indexOf,
  isFolderName,
  objectFoldersOf,
  openRepository,
  repositoriesAmong,
  unfinishedOperation,
} from "./repository.ts";
import { prefixOf } from "./work.ts";

const MAX_IGNORED_NAMED = 8;
const SYMBOLIC_LINK = "120000";

interface Cloning {
  order: FolderOrder;
  wanted: Prepare;
  /** The top of the owner's checkout, and of the clone. */
  from: string;
  to: string;
  /** The clone already has its files. Version 0.1.0 made it, without ignored files, filters or hooks. */
  hasFiles: boolean;
}

/** One repository of the project. */
interface Part {
  original: Original;
  /** Its path in the checkout, with "/" at the end unless it is the checkout itself. */
  prefix: Name;
  top: string;
  checkpoint: Checkpoint;
  setUp(more: Setting[]): void;
}

export async function cloneProject(cloning: Cloning) {
  const { order, wanted, from, to, hasFiles } = cloning;
  const { committedOnly } = wanted;
  const parts: Part[] = [];
  const objectFolders: string[] = [];
  const notes: string[] = [];
  const hiddenTracked: Name[] = [];
  let hasUncommitted = false;

  /** For a submodule, `pinned` is the commit that its parent repository records. */
  async function cloneOne(inner: string, pinned?: string): Promise<void> {
    const top = join(to, inner);
    if (hasFiles && !existsSync(join(top, ".git", "objects"))) return;
    const repository = await openRepository(join(from, inner));
    const owners = objectFoldersOf(repository);
    shareObjects(owners);
    const original = await readOriginal(repository, order);
    const { settings, index, status } = original;
    const checkpoint = new Checkpoint(order.own, inner, (parts[0]?.original.repository ?? repository).objectFormat);
    const clone = { original, top, checkpoint, commit: pinned ?? original.head };
    const lenders = committedOnly ? [committedObjects(checkpoint)] : owners;
    for (const folder of lenders) if (!objectFolders.includes(folder)) objectFolders.push(folder);
    // A committed-only clone gets no filter but LFS: a filter may decrypt, and its command may hold a password.
    let lacking = committedOnly ? filterNames(settings.all).filter((name) => name !== "lfs") : [];
    const setUp = (more: Setting[]) =>
      writeSettings(top, { original: repository, settings, committedOnly, lacking, more });

    if (!hasFiles) await createRepository(clone, wanted);
    setUp([]);
    await copyGitFiles(repository, top, committedOnly);
    if (committedOnly) await packCommitted(original, checkpoint, knownCommits(checkpoint));
    if (!hasFiles && committedOnly) {
      await fillWithCommitted(clone);
      // Git doesn't store an object that an alternate has, and the checkpoint must outlive the owner's objects.
      unshareObjects(owners);
      await takeCheckpoint(top, checkpoint);
    }
    if (!hasFiles && !committedOnly) {
      const doWithout = (filters: string[]) => {
        lacking = filters;
        setUp([]);
      };
      await fillWithOwners(clone, doWithout);
    }
    const alternates = lenders.map((folder) => `${borrowedObjects(order.own, objectFolders.indexOf(folder))}\n`);
    mkdirSync(join(top, ".git", "objects", "info"), { recursive: true });
    writeFileSync(join(top, ".git", "objects", "info", "alternates"), alternates.join(""));
    const prefix = prefixOf(inner);
    const tracked = committedOnly ? await indexOf(repositoryAt(top)) : index;
    hiddenTracked.push(...tracked.flatMap(({ name }) => (original.isHidden(name) ? prefix + name : [])));
    parts.push({ original, top, checkpoint, setUp, prefix });
    notes.push(...notesOn(original, inner, lacking, committedOnly));

    const submodules = tracked.filter(({ isSubmodule }) => isSubmodule);
    const nested = [
      ...submodules.map(({ name }) => name),
      ...(committedOnly ? [] : status.changed.filter(isFolderName)),
    ];
    for (const path of repositoriesAmong(repository.top, nested)) {
      if (original.isHidden(nameOf(path), true)) continue;
      const pin = committedOnly ? submodules.find(({ name }) => asText(name) === path)?.object : undefined;
      await cloneOne(`${inner}/${path}`, pin);
    }
  }

  await cloneOne(".");
  const brought = committedOnly ? undefined : await bringTheRest(cloning, parts);
  for (const { original, top, checkpoint, setUp } of parts) {
    const hooksPath = settingIn(original.settings.all, "core.hookspath");
    const hooks = committedOnly
      ? carryCommittedHooks(original.repository, top, hooksPath)
      : await carryHooks(original.repository, top, hooksPath, order.workspaces);
    setUp(hooks.settings);
    notes.push(...hooks.notes);
    if (!committedOnly && !hasFiles && (await guardOwnersWork(original, top, checkpoint))) hasUncommitted = true;
  }
  const hidden = [...hiddenTracked, ...(brought?.hidden ?? [])];
  const unsearched = order.unsearchedPaths
    .filter((path) => contains(from, path))
    .map((path) => relativeName(from, path));
  if (unsearched.length > 0 && !committedOnly) {
    notes.push(
      `Not here, because they are too large or closed to search for hidden files: ${firstFew(unsearched)}. ` +
        "The owner can move them out of the checkout, and list them under `read` in a sandbox profile.",
    );
  }
  const secret = [...new Set(hidden)]
    .map(asText)
    .filter((path) => !unsearched.some((folder) => contains(folder, path)));
  if (secret.length > 0 && committedOnly)
    notes.push("Some committed files are not here, because of the machine's policy.");
  else if (secret.length > 0) {
    notes.push(
      `Not here, because the machine's policy hides them: ${firstFew(secret)}. ` +
        "If the work needs their values, ask the owner to run `farhand-daemon secret import`. Never ask for a value itself.",
    );
  }
  return {
    hasUncommitted,
    objectFolders,
    ignored: brought?.named,
    linked: brought?.linked,
    notes: [...notes, ...(brought?.notes ?? [])],
  };
}

/** The names that `pick` gives in each repository, relative to the checkout. */
function everyName(parts: Part[], pick: (original: Original) => Name[]): Name[] {
  return parts.flatMap(({ original, prefix }) => pick(original).map((name) => prefix + name.replace(/\/$/, "")));
}

/** Brings the owner's ignored files into the clone, and finds the other folders that the project points to. */
async function bringTheRest({ order, from, to }: Cloning, parts: Part[]) {
  const [main] = parts;
  if (!main) return undefined;
  const ignored = new IgnoredFiles(order, { from, to, isHidden: main.original.isHidden });
  const tracked = everyName(parts, ({ index }) => index.map(({ name }) => name));
  const untracked = everyName(parts, ({ status }) => status.changed);
  const files = [...tracked, ...untracked];
  const ignoredNames = everyName(parts, ({ status }) => status.ignored);
  for (const name of withWholeFolders(ignoredNames, files)) ignored.bring(name);

  const worktrees = await lines(main.original.repository.git(["worktree", "list", "--porcelain"]));
  const trackedLinks = everyName(parts, ({ index }) =>
    index.filter(({ mode }) => mode === SYMBOLIC_LINK).map(({ name }) => name),
  );
  const project = {
    top: from,
    files: files.map(asText),
    links: [...trackedLinks, ...untracked, ...ignored.links].map(asText),
    ignored: ignored.brought.map(asText),
    remotes: parts.flatMap(({ original }) =>
      original.settings.own.filter(([key]) => /^(remote|submodule)\..*\.url$/s.test(key)).map(([, url]) => url),
    ),
    otherWorktrees: worktrees
      .flatMap((entry) => /^worktree (.*)/.exec(entry)?.[1] ?? [])
      .map((path) => resolve(path))
      .filter((path) => path !== from),
  };
  const nearestFirst = project.ignored
    .filter((path) => !path.endsWith("__pycache__"))
    .sort((one, other) => one.split("/").length - other.split("/").length);
  const hiddenUntracked = everyName(parts, ({ status, isHidden }) =>
    status.changed.filter((name) => !isFolderName(name) && isHidden(name)),
  );
  return {
    named: nearestFirst.slice(0, MAX_IGNORED_NAMED),
    linked: linkedFolders(project, order.workspaces),
    hidden: [...ignored.hidden, ...hiddenUntracked],
    notes: ignored.notes,
  };
}

function notesOn(
  { repository, index, settings }: Original,
  inner: string,
  lacking: string[],
  committedOnly: boolean,
): string[] {
  const place = inner === "." ? "" : ` in ${inner.slice(2)}`;
  const operation = unfinishedOperation(repository);
  const conflicted = [...new Set(index.filter(({ isConflicted }) => isConflicted).map(({ name }) => asText(name)))];
  const remedy = committedOnly
    ? ""
    : " The owner can list the filter's program and keys under `read` in a sandbox profile.";
  return [
    !committedOnly &&
      operation &&
      `The owner is in the middle of ${operation}${place}. The clone starts at their HEAD, without it, so you can't continue or abort it.`,
    !committedOnly &&
      conflicted.length > 0 &&
      `The owner's unresolved conflicts${place} are here as plain edits, with their markers: ${firstFew(conflicted)}.`,
    settingIn(settings.own, "core.sparsecheckout") === "true" &&
      `The checkout${place} is sparse, as the owner's is: see \`git sparse-checkout list\`.`,
    settings.own.some(([key]) => key.endsWith(".promisor")) &&
      `The clone${place} is partial, so git may need the network for older files.`,
    lacking.length > 0 &&
      `The git filter ${lacking.join(", ")} isn't available${place}. Its files are as they were committed, and changes to them can't be committed.${remedy}`,
  ].filter((note) => typeof note === "string");
}
