import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { FolderKind } from "../../common/gen/farhand/v1/folder_pb.ts";
import { overlaysOf } from "../policy/overlay-record.ts";
import { type Checkpoint, copyIndex, emptyTree, indexFiles } from "./checkpoint.ts";
import { remoteBranches } from "./commits.ts";
import { copyBetween, fileAt, hasPlainWay } from "./copy.ts";
import { type Name, nameOf, namesIn, pathOf } from "./file-names.ts";
import { type Git, line, lines, orNothing, shareObjects } from "./git.ts";
import { MAY_COMMIT_OWNERS_WORK } from "./owners-work.ts";
import { rawGit, scratchFolder } from "./raw-git.ts";
import { currentBranch, headOf, indexOf, openRepository, type Repository } from "./repository.ts";
import { TASKS_VERSION, Trees } from "./trees.ts";
import { forkPoint, isAncestor, type Work } from "./work.ts";

export interface Place {
  top: string;
  own: string;
  kind: FolderKind;
}

/** For a submodule, `pinned` is the commit that its parent repository records. */
export async function readWork(
  { top, own, kind }: Place,
  inner: string,
  checkpoint: Checkpoint,
  pinned: string | undefined,
) {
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
  const history =
    clone && existsSync(checkpoint.file("known"))
      ? await historyOf(clone, checkpoint, start, head)
      : { fork: start, rewrites: false };
  const trees = new Trees(rawAt, checkpoint.objects);
  const [hidden, absent] = [new Set(namesIn(checkpoint.read("hidden"))), new Set(namesIn(checkpoint.read("absent")))];
  const unseen = (clone && hidden.size + absent.size > 0 && head ? await trees.changes(start, head) : [])
    .map(({ name }) => name)
    .filter((name) => hidden.has(name) || (absent.has(name) && !fileAt(workTree, name)));
  const owners = checkpoint.read("owners").toString();
  const mayCommitOwners =
    !!clone && !!owners && (await line(orNothing(clone.git(["config", "--bool", MAY_COMMIT_OWNERS_WORK])))) === "true";
  const work: Work = {
    ...{ inner, start, startFiles, head, files, unseen, ...history },
    clean: checkpoint.read("clean").toString() || start,
    ownersWork: mayCommitOwners ? "" : owners,
    unresolved: namesIn(checkpoint.read("conflicts")).filter((name) => isUnresolved(workTree, name)),
    layers: JSON.parse(checkpoint.read("layers").toString() || "[]"),
  };
  return { work, raw, trees, clone, mayCommitOwners };
}

export const isUnresolved = (top: string, name: Name) =>
  !!fileAt(top, name + TASKS_VERSION) ||
  (!!fileAt(top, name)?.isFile() && /^(<{7} HEAD|>{7} task)\b/m.test(readFileSync(pathOf(top, name), "latin1")));

/** The commit that the task's own work begins at. A rebase onto a branch of the owner's or of a remote moves it. */
async function historyOf(clone: Repository, checkpoint: Checkpoint, start: string, head: string) {
  if (!head || head === start) return { fork: start, rewrites: false };
  const { git } = clone;
  const fetched = (await remoteBranches(clone))
    .filter(({ wasPushed }) => !wasPushed)
    .map(({ commit }) => `^${commit}\n`);
  const input = `${checkpoint.read("known")}${fetched.join("")}`;
  const own = await lines(git(["rev-list", "--ignore-missing", "--boundary", head, "--stdin"], { input }));
  const bases = own.filter((entry) => entry.startsWith("-")).map((entry) => entry.slice(1));
  const isOnItsBranch = (await currentBranch(git)).startsWith("refs/heads/farhand/");
  // The task has only checked out another branch, and has no commits of its own there.
  if (own.length === 0 && !isOnItsBranch) return { fork: head, rewrites: false };
  const fork = bases.length === 1 ? (bases[0] ?? start) : await forkPoint(git, start, head, [start]);
  const rewrites = isOnItsBranch && fork !== start && (await isAncestor(git, fork, start));
  return { fork: rewrites ? start : fork, rewrites };
}

const addedThoughIgnored = async (git: Git) =>
  namesIn(await orNothing(git(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])));

/** This program can't see the overlays. So overlay files that the task added to git are copied into the clone. */
function copyOutOfOverlays(top: string, own: string, names: Name[]): void {
  for (const { path, store } of overlaysOf(own)) {
    const prefix = nameOf(`${path}/`);
    for (const name of names.filter((name) => name.startsWith(prefix))) {
      if (hasPlainWay(top, name)) copyBetween(join(store, "upper"), join(top, path), name.slice(prefix.length));
    }
  }
}
