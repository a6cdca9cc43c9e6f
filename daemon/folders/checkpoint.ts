/**
 * A checkpoint is a byte-exact snapshot of a repository's files, stored as a git tree. It lives in the scope's own
 * folder, so taking one writes nothing to the owner's repository. Each repository has these files there, named after
 * its path:
 * - `.tree` and `.index`: the files;
 * - `.head`: the commit that was checked out;
 * - `.ignored`: what git ignored, which stays out of the changes even if the task stops ignoring it.
 *
 * A clone also has:
 * - `.known`: the commits that the original had;
 * - `.absent` and `.hidden`: tracked files that the clone wasn't given;
 * - `.clean`: the clone's commit when it was handed to the task;
 * - `.owners`: that commit's tree with the owner's uncommitted changes;
 * - `.conflicts`: the files that had conflicts when the task got them;
 * - `.marked`: the files whose only uncommitted change is a conflict left by an apply;
 * - `.layers`: the sealed work that the clone builds on;
 * - `.rounds`: the owner's uncommitted work and the task's commits at each earlier send-back;
 * - `.committed`: the git objects given to a committed-only clone.
 */
import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { checkpointFolder } from "../policy/own-folder.ts";
import { removeSync } from "../processes/remove.ts";
import { type Name, nameList, namesIn, pathOf, statOf } from "./file-names.ts";
import { type Git, line, shareObjects } from "./git.ts";
import { canReadFile } from "./portable-files.ts";
import { rawGit } from "./raw-git.ts";
import { headOf, type IndexEntry, indexLines, indexOf, isFolderName, openRepository, statusOf } from "./repository.ts";
import { respelledFiles } from "./spellings.ts";

type Part =
  | "tree"
  | "index"
  | "head"
  | "ignored"
  | "known"
  | "committed"
  | "absent"
  | "hidden"
  | "owners"
  | "clean"
  | "conflicts"
  | "marked"
  | "layers"
  | "rounds";

export class Checkpoint {
  readonly objects: string;
  readonly #stem: string;

  /** `inner` is "." or "./PATH". */
  constructor(own: string, inner: string, objectFormat: string) {
    const folder = checkpointFolder(own);
    this.objects = join(folder, "objects");
    mkdirSync(this.objects, { recursive: true });
    // The file name is the id that git would give a blob holding the path.
    const hash = createHash(objectFormat).update(`blob ${Buffer.byteLength(inner)}\0${inner}`);
    this.#stem = join(folder, hash.digest("hex"));
  }

  file(part: Part): string {
    return `${this.#stem}.${part}`;
  }

  read(part: Part): Buffer {
    return existsSync(this.file(part)) ? readFileSync(this.file(part)) : Buffer.alloc(0);
  }

  write(part: Part, content: string | Buffer): void {
    writeFileSync(this.file(part), content);
  }

  /** Completes the checkpoint. Its index must already hold the files. */
  async finish(raw: Git, head: string, ignored: Name[]): Promise<void> {
    this.write("tree", await raw(["write-tree", "--missing-ok"]));
    this.write("head", head || (await emptyTree(raw)));
    const patterns = ignored
      .filter((name) => !name.includes("\n"))
      .map((name) => `/${name.replace(/[[\]*?\\ ]/g, "\\$&")}\n`);
    this.write("ignored", Buffer.from(patterns.join(""), "latin1"));
  }
}

export const emptyTree = (git: Git) => line(git(["hash-object", "-t", "tree", "--stdin"]));

/** Git trusts an index entry only if the file is older than the index, so the copy must keep the original's mtime. */
export function copyIndex(from: string, to: string): void {
  const { atime, mtimeMs } = statSync(from);
  copyFileSync(from, to);
  utimesSync(to, atime, Math.floor(mtimeMs / 1000));
}

/** Takes a checkpoint of the repository at `top` by reading all of its files. */
export async function takeCheckpoint(top: string, checkpoint: Checkpoint): Promise<void> {
  const repository = await openRepository(top);
  shareObjects([join(repository.commonFolder, "objects")]);
  const index = checkpoint.file("index");
  const raw = (await rawGit(repository))({ workTree: top, index, objects: checkpoint.objects });
  const entries = await indexOf(repository.git);
  for (const file of [index, `${index}.lock`, checkpoint.file("ignored"), checkpoint.file("layers")])
    removeSync(file, { force: true });
  await raw(["update-index", "-z", "--index-info"], { input: nameList(indexLines(entries)) });
  await indexFiles(raw, top, checkpoint, entries);
  await checkpoint.finish(raw, await headOf(repository.git), (await statusOf(raw)).ignored);
}

/**
 * Brings raw git's index up to date with the files. `tracked` is the repository's own index, which tells a deleted file
 * from one outside a sparse checkout. `forced` are files to add even though git ignores them.
 */
export async function indexFiles(
  raw: Git,
  top: string,
  checkpoint: Checkpoint,
  tracked: IndexEntry[],
  forced: Name[] = [],
): Promise<void> {
  const ignored = existsSync(checkpoint.file("ignored")) ? ["-X", checkpoint.file("ignored")] : [];
  const differing = (kinds: string) =>
    raw(["diff-files", "-z", "--name-only", "--ignore-submodules", `--diff-filter=${kinds}`]).then(namesIn);
  const [deleted, changed, added, respelled] = await Promise.all([
    differing("D"),
    differing("d"),
    raw(["ls-files", "-z", "--others", "--exclude-standard", ...ignored]).then(namesIn),
    respelledFiles(
      raw,
      top,
      tracked.map(({ name }) => name),
    ),
  ]);
  const hidden = new Set(namesIn(checkpoint.read("hidden")));
  const spared = new Set([
    ...hidden,
    ...namesIn(checkpoint.read("absent")),
    ...tracked.filter(({ flag }) => flag === "skip-worktree").map(({ name }) => name),
  ]);
  const former = new Set(respelled.map(({ from }) => from));
  const isTaken = (name: Name) =>
    !isFolderName(name) && !hidden.has(name) && !former.has(name) && isReadable(top, name);
  await updateIndex(
    raw,
    [...deleted, ...former].filter((name) => !spared.has(name)),
    [...changed, ...added, ...forced, ...respelled.map(({ to }) => to)].filter(isTaken),
  );
}

export async function updateIndex(raw: Git, deleted: Name[], present: Name[]): Promise<void> {
  if (deleted.length > 0) await raw(["update-index", "-z", "--force-remove", "--stdin"], { input: nameList(deleted) });
  if (present.length > 0)
    await raw(["update-index", "-z", "--add", "--remove", "--replace", "--stdin"], { input: nameList(present) });
}

/** A hidden file in the owner's checkout can't be read, and so counts as unchanged. */
export function isReadable(top: string, name: Name): boolean {
  const stats = statOf(top, name);
  return stats?.isFile() ? canReadFile(pathOf(top, name)) : (stats?.isSymbolicLink() ?? false);
}
