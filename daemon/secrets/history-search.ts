/**
 * Searches the commits in a folder of objects for the versions of hidden files. It goes by the folder's files and not by
 * refs, so it also finds a commit that no branch, reflog or FETCH_HEAD leads to.
 */
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rm, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Problem } from "../../common/problem.ts";
import { eachLineOf, type GitPlace, startGit } from "./history-git.ts";
import { type HistoryRecord, joinedCommits } from "./history-record.ts";

const MAX_VERSIONS = 200_000;
const BATCH_COMMITS = 5000;
/**
 * Up to this many commits, searching again is quicker than looking them up in the record. They aren't worth storing
 * either, since such a repository may not last.
 */
const FEW_COMMITS = 200;
const TYPES = [
  "cat-file",
  "--batch-all-objects",
  "--unordered",
  "--buffer",
  "--batch-check=%(objecttype) %(objectname)",
];
const CHANGES = [
  ...["log", "--no-walk=unsorted", "--stdin", "--format=%H"],
  ...["--raw", "-c", "--root", "--no-abbrev", "--no-renames"],
];
const CHANGE = /^:+(?:\d{6} )+((?:[\da-f]{40,} )+)\w+\t"?(.*?)"?$/;
const CONTENTS = ["rev-list", "--objects", "--no-walk=unsorted", "--missing=print", "--ignore-missing", "--stdin"];
const STAGED = /^\d{6} (\w+) \d\t"?(.*?)"?$/;
const ID = /^[\da-f]{40,}$/;

const isPack = (name: string) => name.endsWith(".idx");

interface Searching {
  /** Its first folder is searched. */
  place: GitPlace;
  isWanted(name: string): boolean;
  record: HistoryRecord;
}

/** Adds the commits in `files` to the record. False if some lack their trees, which a fetch may yet bring. */
export async function searchFiles(searching: Searching, files: string[]): Promise<boolean> {
  const { place, record } = searching;
  const [folder = ""] = place.folders;
  const listed = await commitsIn(place, folder, files);
  const remaining = files.filter((name) => existsSync(join(folder, name)));
  if (listed.length > FEW_COMMITS) record.keepOnDisk();
  const commits = listed.length > FEW_COMMITS ? record.unsearchedOf(listed) : listed;
  let isComplete = true;
  for (let at = 0; at < commits.length; at += BATCH_COMMITS)
    isComplete = (await searchCommits(searching, commits.slice(at, at + BATCH_COMMITS))) && isComplete;
  if (place.index) await searchIndex(searching, files);
  if (isComplete) record.add({ files: remaining });
  return isComplete;
}

/** Git can list only a whole folder of objects, so it is given one with links to just these files. */
async function commitsIn({ cwd }: GitPlace, folder: string, files: string[]): Promise<string[]> {
  const scratch = await mkdtemp(`${cwd}-`);
  try {
    await Promise.all([...new Set(files.map((name) => dirname(name)))].map((name) => mkdir(join(scratch, name))));
    const names = files.flatMap((name) => (isPack(name) ? [name, name.replace(/idx$/, "pack")] : name));
    await Promise.all(names.map((name) => symlink(join(folder, name), join(scratch, name))));
    const commits: string[] = [];
    await eachLineOf(startGit({ cwd, folders: [scratch] }, TYPES), (line) => {
      // A copy, because a slice would keep all of git's output in memory.
      if (line.startsWith("commit ")) commits.push(Buffer.from(line).toString("latin1", "commit ".length));
    });
    return commits;
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/** Collects the versions that the record doesn't have yet. */
function collector({ isWanted, record }: Searching) {
  const [versions, wantedNames] = [new Map<string, string>(), new Map<string, boolean>()];
  const add = (id: string, name: string) => {
    if (!wantedNames.has(name)) wantedNames.set(name, name !== "" && isWanted(name));
    if (!wantedNames.get(name) || record.versions.has(id) || !/[^0]/.test(id)) return;
    if (versions.set(id, name).size + record.versions.size > MAX_VERSIONS)
      throw new Problem(`it has over ${MAX_VERSIONS.toLocaleString("en")} versions of them`);
  };
  return { versions, add };
}

/** A version that was only staged is in no commit. */
async function searchIndex(searching: Searching, files: string[]): Promise<void> {
  const { versions, add } = collector(searching);
  const [loose, hasPacks] = [new Set(files.map((name) => name.replace("/", ""))), files.some(isPack)];
  await eachLineOf(startGit(searching.place, ["ls-files", "--stage"]), (line) => {
    const [, id = "", name = ""] = STAGED.exec(line) ?? [];
    if (hasPacks || loose.has(id)) add(id, name);
  });
  if (versions.size > 0) searching.record.add({ versions: [...versions] });
}

async function searchCommits(searching: Searching, commits: string[]): Promise<boolean> {
  const [{ place, record }, { versions, add }] = [searching, collector(searching)];
  let isComplete = await eachLineOf(startGit(place, CHANGES, commits), (line) => {
    const [, ids = "", name = ""] = CHANGE.exec(line) ?? [];
    if (ids) for (const id of ids.trimEnd().split(" ")) add(id, name);
  });
  if (!isComplete) {
    // `git log` stops at a missing tree or parent. `rev-list` lists the objects that do exist, each file under one of
    // its names.
    let [listed, isLacking] = [0, false];
    const succeeded = await eachLineOf(startGit(place, CONTENTS, commits), (line) => {
      const [, id = "", name = ""] = /^(\w+) (.*)/.exec(line) ?? [];
      add(id, name);
      if (ID.test(line)) listed++;
      isLacking ||= line.startsWith("?");
    });
    isComplete = succeeded && !isLacking && listed === new Set(commits).size;
  }
  record.add({ versions: [...versions], commits: joinedCommits(isComplete ? commits : []) });
  return isComplete;
}
