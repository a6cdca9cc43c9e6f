/** Makes a clone of one repository: its git folder, its files, and their checkpoint. */

import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Prepare } from "../../common/gen/farhand/v1/folder_pb.ts";
import { removeSync } from "../processes/remove.ts";
import type { Setting } from "../sandbox/git-config-text.ts";
import { type Checkpoint, copyIndex, isReadable, updateIndex } from "./checkpoint.ts";
import { copyBetween, fileAt, hasPlainWay, removeFile } from "./copy.ts";
import { asText, type Name, nameList, namesIn, pathOf, statOf } from "./file-names.ts";
import { filesByFilter, filterNames, requiredFilter } from "./filters.ts";
import { type Git, gitIn, lines, orNothing, repositoryAt, succeeds } from "./git.ts";
import { allRefs, sharedRefs } from "./given-refs.ts";
import { withholdContents } from "./hidden.ts";
import type { Original } from "./original.ts";
import { rawGit, scratchFolder } from "./raw-git.ts";
import { type IndexEntry, indexLines, indexOf, isFolderName, requireModest } from "./repository.ts";
import { finderAmong } from "./spellings.ts";

/** Zero means one worker for each processor. */
const PARALLEL_CHECKOUT: Setting = ["checkout.workers", "0"];

export interface NewClone {
  original: Original;
  top: string;
  /** Empty if the repository has no commits yet. */
  commit: string;
  checkpoint: Checkpoint;
}

/** Creates a repository with the original's branches and tags, and starts the task's branch at the clone's commit. */
export async function createRepository(clone: NewClone, { branch, committedOnly }: Prepare): Promise<void> {
  const { original, top, commit, checkpoint } = clone;
  const { objectFormat } = original.repository;
  mkdirSync(top, { recursive: true });
  const [refs] = await Promise.all([
    committedOnly ? sharedRefs(original.repository, commit) : allRefs(original.repository),
    gitIn(top)(["init", "-q", "--template=", `--object-format=${objectFormat}`, `--initial-branch=${branch}`]),
  ]);
  const own = `refs/heads/${branch}`;
  // Git can't have both the branch "farhand/x" and a branch "farhand", so refs that clash are left out.
  const given = refs.filter(({ name }) => !`${own}/`.startsWith(`${name}/`) && !name.startsWith(`${own}/`));
  const plain = [...given.filter(({ target }) => !target), ...(commit ? [{ object: commit, name: own }] : [])];
  writeFileSync(join(top, ".git", "packed-refs"), plain.map(({ object, name }) => `${object} ${name}\n`).join(""));
  for (const { name, target } of given) if (target) await repositoryAt(top)(["symbolic-ref", name, target]);
  checkpoint.write("known", [...new Set(plain.map(({ object }) => `^${object}\n`))].join(""));
}

/** Reads the commit into the index, and splits its files into those that the clone gets and those that are withheld. */
async function readTree({ original, top, commit, checkpoint }: NewClone) {
  const git = repositoryAt(top);
  await git(["read-tree", commit || "--empty"]);
  const entries = await indexOf(git);
  const isOutsideSparse = (name: Name) =>
    original.flagged.get(name) === "skip-worktree" && !statOf(original.repository.top, name);
  const hidden = entries.filter(({ name }) => original.isHidden(name)).map(({ name }) => name);
  const absent = entries.filter(({ name }) => isOutsideSparse(name)).map(({ name }) => name);
  checkpoint.write("hidden", nameList(hidden));
  checkpoint.write("absent", nameList(absent));
  withholdContents(top, hidden);
  const withheld = new Set([...hidden, ...absent]);
  return { given: entries.filter(({ name }) => !withheld.has(name)), withheld: [...withheld] };
}

function checkOut(git: Git, entries: IndexEntry[], settings: Setting[] = []): Promise<Buffer> {
  const input = nameList(entries.map(({ name }) => name));
  return git(["checkout-index", "-z", "--force", "--index", "--stdin"], {
    input,
    settings: [PARALLEL_CHECKOUT, ...settings],
  });
}

async function flag(git: Git, kind: string, names: Name[]): Promise<void> {
  if (names.length > 0) await git(["update-index", "-z", `--${kind}`, "--stdin"], { input: nameList(names) });
}

/** Gives the clone only what is committed. A file of Git LFS whose content isn't on the machine stays a pointer. */
export async function fillWithCommitted(clone: NewClone): Promise<void> {
  const git = repositoryAt(clone.top);
  const { given, withheld } = await readTree(clone);
  await checkOut(git, given, [
    ["lfs.skipdownloaderrors", "true"],
    ["lfs.url", "file:///dev/null"],
  ]);
  await flag(git, "skip-worktree", withheld);
}

/**
 * Gives the clone the owner's files, byte for byte. Most are the same as their blobs, and git writes those quickly. The
 * rest are copied: uncommitted changes, and files altered by a filter or by line-ending conversion. `onLacking` is
 * called with the filters that can't run, and must configure the clone to do without them.
 */
export async function fillWithOwners(clone: NewClone, onLacking: (filters: string[]) => void): Promise<void> {
  const { original, top, commit, checkpoint } = clone;
  const from = original.repository.top;
  const git = repositoryAt(top);
  const [{ given, withheld }, raw] = await Promise.all([readTree(clone), rawGit(original.repository)]);
  const inClone = raw({ workTree: top, index: join(top, ".git", "index") });
  const [{ byFilter, flagged, copied, newFolders }] = await Promise.all([
    filesToCopy(original, given),
    checkOut(inClone, given),
  ]);
  // An unreadable file keeps its committed content. If it were left out, it would look deleted.
  for (const name of copied) if (fileAt(from, name) && !isReadable(from, name)) copied.delete(name);
  const replaced = given.filter(({ name, isSubmodule }) => !isSubmodule && copied.has(name));
  // Clear the cached sizes. Git reports a file as modified if its size differs, without reading it.
  if (replaced.length > 0) await git(["update-index", "-z", "--index-info"], { input: nameList(indexLines(replaced)) });
  for (const { name } of replaced) removeFile(top, name);
  const find = finderAmong(copied);
  for (const name of copied) if (find(from, name)) copyBetween(from, top, name);
  // Git has no record of an empty folder, but a project may need one.
  for (const name of newFolders) if (hasPlainWay(top, name)) mkdirSync(pathOf(top, name), { recursive: true });

  const lacking = await filtersThatFail(original, top, byFilter);
  if (lacking.length > 0) {
    onLacking(lacking);
    const asCommitted = new Set(lacking.flatMap((filter) => byFilter.get(filter) ?? []));
    for (const name of asCommitted) removeSync(pathOf(top, name), { force: true });
    await checkOut(
      inClone,
      given.filter(({ name }) => asCommitted.has(name)),
    );
  }

  copyIndex(join(top, ".git", "index"), checkpoint.file("index"));
  const inCheckpoint = raw({ workTree: top, index: checkpoint.file("index"), objects: checkpoint.objects });
  const present = new Set([...copied].filter((name) => find(top, name)));
  const submodules = new Set(given.filter(({ isSubmodule }) => isSubmodule).map(({ name }) => name));
  await updateIndex(
    inCheckpoint,
    [...copied].filter((name) => !present.has(name) && !submodules.has(name)),
    [...present],
  );
  await checkpoint.finish(inCheckpoint, commit, original.status.ignored);
  // The owner's ignored files stay out of commits, even if the task rewrites .gitignore.
  appendFileSync(join(top, ".git", "info", "exclude"), Buffer.concat([Buffer.from("\n"), checkpoint.read("ignored")]));

  await flag(git, "skip-worktree", withheld);
  // The owner's private changes to these must stay out of the task's commits.
  for (const kind of ["skip-worktree", "assume-unchanged"])
    await flag(
      git,
      kind,
      flagged.filter((name) => original.flagged.get(name) === kind),
    );
  if (copied.size === 0) return;
  // Git LFS would store a second copy of every file that it inspects, so give it temporary storage.
  const settings: Setting[] = [["lfs.storage", scratchFolder()]];
  await orNothing(git(["update-index", "-q", "--ignore-submodules", "--refresh"], { settings }));
}

async function filesToCopy({ repository, settings, status, flagged: flags, isHidden }: Original, given: IndexEntry[]) {
  const { git, top } = repository;
  const files = given.filter(({ isSubmodule }) => !isSubmodule);
  const names = files.map(({ name }) => name);
  const changed = status.changed.filter((name) => !isFolderName(name) && !isHidden(name));
  const [untracked, byFilter, blobSizes] = await Promise.all([
    git(["ls-files", "-z", "--others", "--directory", "--exclude-standard"]).then(namesIn),
    filesByFilter(git, filterNames(settings.all), [...names, ...changed]),
    lines(
      git(["cat-file", "--buffer", "--batch-check=%(objectsize)"], {
        input: files.map(({ object }) => `${object}\n`).join(""),
      }),
    ),
  ]);
  const filtered = new Set([...byFilter.values()].flat());
  requireModest(
    top,
    changed.filter((name) => !filtered.has(name)),
  );
  // Converting line endings or an encoding changes a file's size. Modes are compared too, because git may be set to
  // ignore them.
  const converted = names.filter((name, at) => {
    const stats = statOf(top, name);
    return (
      stats?.size !== Number(blobSizes[at]) ||
      (stats.isFile() && (stats.mode & 0o100) > 0 !== (files[at]?.mode === "100755"))
    );
  });
  const flagged = names.filter((name) => flags.has(name));
  const newFolders = untracked.filter((name) => isFolderName(name) && !isHidden(name.slice(0, -1), true));
  return {
    byFilter,
    flagged,
    newFolders,
    copied: new Set([...changed, ...filtered, ...converted, ...flagged]),
  };
}

/** Tries each filter on its smallest file. One fails if its program or its key is out of the sandbox's reach. */
async function filtersThatFail(
  { repository, settings }: Original,
  top: string,
  byFilter: Map<string, Name[]>,
): Promise<string[]> {
  const failing: string[] = [];
  for (const [filter, names] of byFilter) {
    const files = names.flatMap((name) => {
      const stats = statOf(top, name);
      return stats?.isFile() && !asText(name).includes("\ufffd") ? { path: asText(name), size: stats.size } : [];
    });
    const [sample] = files.sort((one, other) => one.size - other.size);
    if (!sample) continue;
    const required = requiredFilter(settings.all, filter);
    const worksIn = (git: Git) => succeeds(git(["hash-object", "--", sample.path], { settings: required }));
    // The filter's program may be an ignored file, which the clone doesn't have yet. So try the checkout too.
    if (!(await worksIn(repositoryAt(top))) && !(await worksIn(repository.git))) failing.push(filter);
  }
  return failing;
}
