/** The commits that a task made in its clone, and how they reach the owner's repository. */

import { createHash } from "node:crypto";
import {
  closeSync,
  constants,
  copyFileSync,
  createReadStream,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { renameOver } from "../../common/atomic-write.ts";
import { isFolder } from "../policy/real-path.ts";
import { textOf } from "../policy/small-file.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { type Git, lines, orNothing, succeeds } from "./git.ts";
import { readSettings, settingIn } from "./git-config.ts";
import { scratchFolder } from "./raw-git.ts";
import { headOf, type Repository } from "./repository.ts";

/** The commits that the original didn't have: on any branch or in the stash, or only behind HEAD. */
export async function newCommits(
  clone: Repository,
  checkpoint: Checkpoint,
  where: "unpushed" | "behind HEAD",
): Promise<string[]> {
  // A task can create a local remote that is deleted with the task, so a push to a local remote doesn't count.
  const elsewhere =
    where === "unpushed"
      ? (await remoteBranches(clone)).filter(({ isLocal, wasPushed }) => !(isLocal && wasPushed))
      : [];
  const input = checkpoint.read("known") + elsewhere.map(({ commit }) => `^${commit}\n`).join("");
  return lines(
    clone.git(["rev-list", "--ignore-missing", where === "unpushed" ? "--all" : "HEAD", "--stdin"], { input }),
  );
}

export async function remoteBranches({ git, commonFolder }: Repository) {
  const [refs, addresses] = await Promise.all([
    lines(orNothing(git(["for-each-ref", "--format=%(refname) %(objectname)", "refs/remotes"]))),
    readSettings(git, "--get-regexp", "^remote\\..*\\.url$"),
  ]);
  return refs.map((entry) => {
    const [ref = "", commit = ""] = entry.split(" ");
    const address = settingIn(addresses, `remote.${ref.split("/")[2]}.url`) ?? "";
    const wasPushed = textOf(join(commonFolder, "logs", ref))
      .trimEnd()
      .endsWith("update by push");
    return { ref, commit, wasPushed, isLocal: !/^(?!file:|[a-z]:[/\\])[^/]+:/i.test(address) };
  });
}

/**
 * Creates a branch in the owner's repository for each of the clone's refs that has unpushed commits not reachable from
 * HEAD. With `withHead`, HEAD gets a branch too. `cleaned` rewrites a commit without the owner's uncommitted work.
 * Returns the new branches' names, and the clone's refs that are `withheld` because that work can't be removed.
 */
export async function bringCommits(
  clone: Repository,
  owners: Git,
  checkpoint: Checkpoint,
  branch: string,
  withHead: boolean,
  cleaned: (commit: string) => Promise<string | undefined>,
): Promise<{ names: string[]; withheld: string[] }> {
  const behindHead = new Set(await newCommits(clone, checkpoint, "behind HEAD"));
  const aside = new Set((await newCommits(clone, checkpoint, "unpushed")).filter((commit) => !behindHead.has(commit)));
  const format = "--format=%(refname) %(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end)";
  const refs = (await lines(clone.git(["for-each-ref", format]))).map((ref) => ref.split(" "));
  // A stash runs no hook, so it would hold the owner's uncommitted work.
  const mayHoldOwners = (ref = "") => ref === "refs/stash" && checkpoint.read("owners").length > 0;
  const found = refs.filter(([ref, commit = ""]) => aside.has(commit) && !mayHoldOwners(ref));
  if (withHead) found.push([`refs/heads/${branch}`, await headOf(clone.git)]);
  const shortName = (ref: string) => ref.replace(/^refs\/([^/]+\/)?/, "");
  const tips: [ref: string, commit: string][] = [];
  const withheld: string[] = [];
  for (const [ref = "", commit = ""] of found) {
    const tip = await cleaned(commit);
    if (tip === undefined) withheld.push(shortName(ref));
    else tips.push([ref, tip]);
  }
  if (tips.length === 0) return { names: [], withheld };

  await copyObjects(
    owners,
    tips.map(([, commit]) => commit),
  );
  const names: string[] = [];
  for (const [ref, commit] of tips) {
    const wanted = ref === `refs/heads/${branch}` ? branch : `${branch}-${shortName(ref)}`;
    // The owner may have built on the branch that an earlier apply left, or be on it.
    const exists = await succeeds(owners(["show-ref", "-q", "--verify", `refs/heads/${wanted}`]));
    const isFree = !exists || (await succeeds(owners(["merge-base", "--is-ancestor", `refs/heads/${wanted}`, commit])));
    const name =
      isFree && (await succeeds(owners(["branch", "-f", "--", wanted, commit])))
        ? wanted
        : `${wanted}-${commit.slice(0, 8)}`;
    if (name !== wanted) await owners(["branch", "-f", "--", name, commit]);
    names.push(name);
  }
  return { names, withheld };
}

/**
 * Copies into a repository every object of these commits or trees that it lacks. After a garbage collection, that may
 * include the commit that the clone started from. `present` are commits that it has, by default the tips of its refs.
 */
export async function copyObjects(owners: Git, commits: string[], present?: string[]): Promise<void> {
  const alone = { env: { GIT_ALTERNATE_OBJECT_DIRECTORIES: "" } };
  const tips = present ?? (await lines(orNothing(owners(["rev-parse", "--all", "--revs-only", "HEAD"], alone))));
  const has = tips.map((commit) => `^${commit}`);
  // Exclude the trees of the present commits too. Otherwise git would pack every file of a wanted tree.
  const trees = await lines(
    orNothing(owners(["rev-parse", "--revs-only", ...(present ?? ["HEAD"]).map((commit) => `^${commit}^{tree}`)])),
  );
  const pack = join(scratchFolder(), "pack");
  const output = openSync(pack, "w");
  await owners(["pack-objects", "-q", "--revs", "--stdout"], {
    input: [...commits, ...has, ...trees, ""].join("\n"),
    output,
  }).finally(() => closeSync(output));
  await owners(["unpack-objects", "-q"], { ...alone, input: readFileSync(pack) });
}

/** A commit holds only a pointer to a file of Git LFS. This copies the contents that the owner's repository lacks. */
export async function bringLargeFiles(clone: Repository, owners: Repository): Promise<void> {
  const storage = settingIn(await readSettings(owners.git, "--list"), "lfs.storage") ?? "lfs";
  const [from, to] = [join(clone.commonFolder, "lfs", "objects"), resolve(owners.commonFolder, storage, "objects")];
  for (const entry of isFolder(from) ? readdirSync(from, { recursive: true, withFileTypes: true }) : []) {
    const { name, parentPath } = entry;
    const target = join(to, name.slice(0, 2), name.slice(2, 4), name);
    if (!entry.isFile() || !/^[\da-f]{64}$/.test(name) || existsSync(target)) continue;
    // Verify the hash, because the task could have put anything under that name.
    const hash = createHash("sha256");
    await pipeline(createReadStream(join(parentPath, name)), hash);
    if (hash.digest("hex") !== name) continue;
    mkdirSync(dirname(target), { recursive: true });
    copyFileSync(join(parentPath, name), `${target}.partial`, constants.COPYFILE_FICLONE);
    renameOver(`${target}.partial`, target);
  }
}
