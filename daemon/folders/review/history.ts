/** The commits of a clone's work, for a review. */
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { counted } from "../../../common/amounts.ts";
import { Review_Status as Status } from "../../../common/gen/farhand/v1/review_pb.ts";
import { Checkpoint } from "../checkpoint.ts";
import { type Name, namesIn } from "../file-names.ts";
import { type Git, line, orNothing, shareObjects } from "../git.ts";
import { rawGit, scratchFolder } from "../raw-git.ts";
import { objectFormatOf, openRepository } from "../repository.ts";
import { prefixOf, type Work } from "../work.ts";
import { type Entry, entryOf, type Outline } from "./entry.ts";
import { filesOfPatch } from "./patch-files.ts";

const MAX_COMMITS = 200;
const MAX_MESSAGE_LENGTH = 4000;
const SUBMODULE = "160000";
const ONLY_IN_COMMITS = "Commits change this file, though it ends as you have it. Open the commits to see how.";
const UPSTREAM = "Commits that the task builds on change this file. Accept brings those that you lack.";

/**
 * Lists the commits, and the files that they change but the patch doesn't show. `patched` are the patch's files.
 * `owners` are the files with the owner's uncommitted changes, which are removed from the commits when they land.
 */
export async function historyOf(git: Git, { inner, start, fork, head }: Work, patched: Set<Name>, owners: Set<Name>) {
  const found = { commits: [], commitCount: 0, others: [] } as Required<Omit<Outline, "autorun" | "notes">>;
  if (!head || head === fork) return found;
  const range = [head, `^${fork}`];
  const [count, log, touched, ends] = await Promise.all([
    line(orNothing(git(["rev-list", "--count", ...range]))),
    line(orNothing(git(["rev-list", "--reverse", `--max-count=${MAX_COMMITS}`, "--format=%an%n%B%x00", ...range]))),
    orNothing(git(["log", "--format=", "--no-show-signature", "--name-only", "-z", "--no-renames", ...range])),
    orNothing(git(["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", fork, head])).then(namesIn),
  ]);
  found.commitCount = Number(count);
  // The patch starts at the fork, so it leaves out the commits between the owner's commit and the fork.
  const earlier = fork === start ? 0 : Number(await line(orNothing(git(["rev-list", "--count", fork, `^${start}`]))));
  const upstream = new Set<Name>();
  if (earlier > 0) {
    const base = (await line(orNothing(git(["merge-base", start, fork])))) || start;
    const message = `${counted(earlier, "commit")} that it builds on, and that your branch didn't have`;
    found.commits.push({ id: fork, base, message, repository: inner.slice(2) });
    for (const name of namesIn(await git(["diff-tree", "-r", "-z", "--name-only", base, fork]))) upstream.add(name);
  }
  for (const [, id = "", author = "", message = ""] of log.matchAll(/commit (\w+)\n([^\n]*)\n([^\0]*)\0/g)) {
    const shortened = message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH)}…` : message;
    found.commits.push({ id, author, message: shortened.trim(), repository: inner.slice(2) });
  }

  const rest = new Set(namesIn(touched).filter((name) => !patched.has(name) && !owners.has(name)));
  for (let at = 0; at < ends.length; at += 2) {
    const [modes, name = ""] = [ends[at]?.slice(1).split(" ") ?? [], ends[at + 1]];
    const [oldMode = "", newMode = "", from = "", to = ""] = modes.map((field) => (/^0+$/.test(field) ? "" : field));
    if (oldMode !== SUBMODULE && newMode !== SUBMODULE) continue;
    rest.delete(name);
    const status = !newMode ? Status.DELETED : oldMode ? Status.CHANGED : Status.ADDED;
    const remarks = [`Submodule commit: ${from.slice(0, 12) || "none"} → ${to.slice(0, 12) || "none"}.`];
    found.others.push({ name: prefixOf(inner) + name, status, oldMode, newMode, remarks });
  }
  for (const name of upstream) {
    const status = patched.has(name) ? {} : { status: Status.IN_COMMITS };
    found.others.push({ name: prefixOf(inner) + name, ...status, remarks: [UPSTREAM] });
    rest.delete(name);
  }
  for (const name of rest)
    found.others.push({ name: prefixOf(inner) + name, status: Status.IN_COMMITS, remarks: [ONLY_IN_COMMITS] });
  return found;
}

/** What one commit changes against its first parent. Hidden files are listed without their contents. */
export async function filesOfCommit(
  { top, own }: { top: string; own: string },
  { id = "", base = "", repository: folder = "" },
  hasHiddenName: (name: Name) => boolean,
): Promise<Entry[]> {
  const inner = folder ? `./${folder}` : ".";
  const repository = await openRepository(join(top, inner));
  shareObjects([join(repository.commonFolder, "objects")]);
  const git = (await rawGit(repository))({ workTree: scratchFolder() });
  const parent = base || (await line(orNothing(git(["rev-parse", "-q", "--verify", `${id}^`]))));
  const patch = join(scratchFolder(), "patch");
  const output = openSync(patch, "w");
  const prefixes = [`--src-prefix=a${inner.slice(1)}/`, `--dst-prefix=b${inner.slice(1)}/`];
  await git(["diff-tree", "-r", "--patch", "-M", ...prefixes, parent || "--root", id], { output });
  closeSync(output);
  const withheld = namesIn(new Checkpoint(own, inner, await objectFormatOf(top)).read("hidden"));
  const hidden = new Set(withheld.map((name) => prefixOf(inner) + name));
  return (await filesOfPatch(patch)).map((entry) => {
    const { name, oldName = name, file } = entry;
    if (![name, oldName].some((one) => hidden.has(one) || hasHiddenName(one))) return entry;
    return entryOf(name, { status: file.status, remarks: ["The machine's policy hides this file."] });
  });
}
