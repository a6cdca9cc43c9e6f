/** Finds what has changed since the checkpoint. */
import { randomUUID } from "node:crypto";
import {
  closeSync,
  copyFileSync,
  existsSync,
  fsyncSync,
  openSync,
  readdirSync,
  renameSync,
  writeFileSync,
} from "node:fs";
import { basename, join, relative } from "node:path";
import { create } from "@bufbuild/protobuf";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { FolderKind, type Sealed, SealedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { overlaysOf } from "../policy/overlay-record.ts";
import { Checkpoint, copyIndex, emptyTree, indexFiles } from "./checkpoint.ts";
import { newCommits, remoteBranches } from "./commits.ts";
import { copyBetween, hasPlainWay } from "./copy.ts";
import { disarm } from "./disarm.ts";
import { asText, type Name, nameOf, namesIn } from "./file-names.ts";
import { type Git, line, lines, orNothing, shareObjects } from "./git.ts";
import { Overview } from "./overview.ts";
import { MAY_COMMIT_OWNERS_WORK } from "./owners-work.ts";
import { countsIn } from "./patch.ts";
import { productsIn } from "./products.ts";
import { rawGit, scratchFolder } from "./raw-git.ts";
import {
  headOf,
  indexOf,
  objectFormatOf,
  openRepository,
  type Repository,
  repositoriesIn,
  statusOf,
} from "./repository.ts";
import { storedFiles } from "./stored-files.ts";
import { Trees } from "./trees.ts";
import { filesAtFork, forkPoint, prefixOf, type SealedWork, type Work } from "./work.ts";

const MAX_REVERTED_NAMED = 6;

interface Place {
  top: string;
  own: string;
  kind: FolderKind;
}

/** Writes the changes to the file `patch`, after those from before the checkpoint that are still listed. */
export async function writePatch(place: Place, patch: string) {
  const { top, own, kind } = place;
  const { earlierPatch } = storedFiles(own);
  if (existsSync(earlierPatch)) copyFileSync(earlierPatch, patch);
  else writeFileSync(patch, "");
  const [repositories, objectFormat] = await Promise.all([repositoriesIn(top), objectFormatOf(top)]);
  const output = openSync(patch, "a");
  const found = { works: [] as Work[], uncommitted: 0, reverted: [] as string[], unpushed: 0, made: 0 };
  const [overview, ignored] = [new Overview(), [] as Name[]];
  /** The commits at which the checkpoints have submodules, by path. */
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
    await raw([...diff, "--patch", "--binary", ...(kind === FolderKind.CLONE ? ["-M"] : []), base, work.files], {
      output,
    });

    const differing = async (one: string, other: string) =>
      new Set(namesIn(await orNothing(raw([...diff, "-z", "--name-only", one, other]))));
    const [changed, notInHead, owners, sinceFork] = await Promise.all([
      differing(base, work.files),
      differing(work.head || (await emptyTree(raw)), work.files),
      differing(work.fork, base),
      differing(work.fork, work.files),
    ]);
    found.uncommitted += [...changed].filter((name) => notInHead.has(name)).length;
    // What the owner had changed and the task has put back, as a stash or a reset does.
    for (const name of owners) if (!sinceFork.has(name)) found.reverted.push(asText(prefixOf(inner) + name));
    await overview.add(raw, work, base, [...changed], mayCommitOwners);
    if (kind !== FolderKind.CLONE) continue;
    for (const name of (await statusOf(raw)).ignored) ignored.push(prefixOf(inner) + name);
    if (!clone) continue;
    found.unpushed += (await newCommits(clone, checkpoint, "unpushed")).length;
    if (existsSync(checkpoint.file("known"))) found.made += (await newCommits(clone, checkpoint, "behind HEAD")).length;
  }
  fsyncSync(output);
  closeSync(output);
  const products = kind === FolderKind.CLONE ? productsIn(top, own, ignored) : [];
  return { ...found, products, overview: overview.text(products.map(({ name }) => name)) };
}

/** `pinned` is the commit that the repository above has for this one, if it is a submodule. */
async function readWork({ top, own, kind }: Place, inner: string, checkpoint: Checkpoint, pinned: string | undefined) {
  const workTree = join(top, inner);
  const repository = await openRepository(workTree).catch(() => undefined);
  if (repository) shareObjects([join(repository.commonFolder, "objects")]);
  const clone = kind === FolderKind.CLONE ? repository : undefined;
  const [index, rawAt] = [join(scratchFolder(), "index"), await rawGit(repository)];
  const raw = rawAt({ workTree, index, objects: checkpoint.objects });
  // A repository with no checkpoint is new, or is a submodule that the task has initialised.
  const unrecorded = pinned ?? (await emptyTree(raw));
  const [startFiles = "", start = ""] = [checkpoint.read("tree"), checkpoint.read("head")].map(
    (id) => id.toString().trim() || unrecorded,
  );
  if (existsSync(checkpoint.file("index"))) copyIndex(checkpoint.file("index"), index);
  else await raw(["read-tree", startFiles]);

  const tracked = repository ? await indexOf(repository.git).catch(() => []) : [];
  const forced = clone ? await addedThoughIgnored(clone.git) : [];
  if (inner === ".") copyOutOfOverlays(top, own, forced);
  await indexFiles(raw, workTree, checkpoint, tracked, forced);
  const files = await line(raw(["write-tree", "--missing-ok"]));
  const head = repository ? await headOf(repository.git) : "";
  const fork = clone && existsSync(checkpoint.file("known")) ? await ownFork(clone, checkpoint, start, head) : start;
  const owners = checkpoint.read("owners").toString();
  const mayCommitOwners =
    !!clone && !!owners && (await line(orNothing(clone.git(["config", "--bool", MAY_COMMIT_OWNERS_WORK])))) === "true";
  const work: Work = { inner, start, startFiles, ownersWork: mayCommitOwners ? "" : owners, fork, head, files };
  return { work, raw, trees: new Trees(rawAt, checkpoint.objects), clone, mayCommitOwners };
}

/** The commit that the task's own work begins at. A rebase onto a branch of the owner's or of a remote moves it. */
async function ownFork(clone: Repository, checkpoint: Checkpoint, start: string, head: string): Promise<string> {
  if (!head || head === start) return start;
  const { git } = clone;
  const fetched = (await remoteBranches(clone))
    .filter(({ wasPushed }) => !wasPushed)
    .map(({ commit }) => `^${commit}\n`);
  const input = `${checkpoint.read("known")}${fetched.join("")}`;
  const own = await lines(git(["rev-list", "--ignore-missing", "--boundary", head, "--stdin"], { input }));
  const bases = own.filter((entry) => entry.startsWith("-")).map((entry) => entry.slice(1));
  // With no commit of its own, it has either brought its branch up to date, which is its work, or is looking at another.
  const isOnItsBranch = (await line(orNothing(git(["symbolic-ref", "-q", "HEAD"])))).startsWith("refs/heads/farhand/");
  if (own.length === 0 && !isOnItsBranch) return head;
  return bases.length === 1 ? (bases[0] ?? start) : forkPoint(git, start, head, [start]);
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

/** Stores the changes for the owner's verdict. */
export async function seal(place: Place): Promise<Sealed> {
  const { top, own, kind } = place;
  if (kind === FolderKind.SCRATCH) return create(SealedSchema, { files: filesIn(top).length });
  const stored = storedFiles(own);
  // First, so that no failure below leaves the task's settings in force.
  if (kind === FolderKind.CLONE) await disarmAll(top);
  const draft = `${stored.patch}.new`;
  const { works, products, overview, uncommitted, reverted, unpushed, made } = await writePatch(place, draft);
  const pushed = made > 0 && unpushed + uncommitted === 0;
  writePrivateFile(stored.overview, overview);
  renameSync(draft, stored.patch);
  writePrivateFile(stored.sealed, JSON.stringify({ id: randomUUID(), works, products, pushed } satisfies SealedWork));

  const { names, added, removed } = await countsIn(stored.patch);
  const isBeside = (name: string) => name !== basename(top) && !/^\.(checkpoint|borrowed|overlays)$/.test(name);
  return create(SealedSchema, {
    ...{
      files: names.length,
      addedLines: added,
      removedLines: removed,
      commits: unpushed,
      pushed,
      products: products.length,
    },
    reverted: reverted.slice(0, MAX_REVERTED_NAMED),
    hasFilesBeside: kind === FolderKind.CLONE && readdirSync(own).some(isBeside),
  });
}

export async function disarmAll(clone: string): Promise<void> {
  for (const inner of await repositoriesIn(clone)) await disarm(clone, join(clone, inner));
}

/** As "./PATH", sorted. */
export function filesIn(top: string): string[] {
  const entries = readdirSync(top, { recursive: true, withFileTypes: true }).filter((entry) => !entry.isDirectory());
  return entries.map(({ parentPath, name }) => `./${relative(top, join(parentPath, name))}`).sort();
}
