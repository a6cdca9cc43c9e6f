/** What the folder program reads from a repository. Nothing here runs a program that the repository names. */
import { existsSync, lstatSync, readFileSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { Problem } from "../../common/problem.ts";
import type { Setting } from "../sandbox/git-config-text.ts";
import { asText, type Name, namesIn, statOf } from "./file-names.ts";
import { type Git, line, lines, orNothing, repositoryAt } from "./git.ts";

const MAX_UNCOMMITTED_BYTES = 2 ** 30;
const GITLINK = "160000";

export interface Repository {
  top: string;
  git: Git;
  /** These two differ in a linked worktree, which shares everything but its index and HEAD with the main one. */
  gitFolder: string;
  commonFolder: string;
  objectFormat: string;
}

export interface IndexEntry {
  name: Name;
  mode: string;
  object: string;
  isConflicted: boolean;
  isSubmodule: boolean;
  /** Git has been told not to look at the file, as outside a sparse checkout. */
  flag: "skip-worktree" | "assume-unchanged" | undefined;
}

export async function openRepository(top: string): Promise<Repository> {
  const git = repositoryAt(top);
  const [gitFolder = "", commonFolder = "", objectFormat = ""] = await lines(
    git(["rev-parse", "--absolute-git-dir", "--git-common-dir", "--show-object-format"]),
  );
  return {
    top,
    git,
    gitFolder: resolve(gitFolder),
    commonFolder: realpathSync(resolve(top, commonFolder)),
    objectFormat,
  };
}

export function openCheckout(top: string): Promise<Repository> {
  return openRepository(top).catch(() => {
    throw new Problem(`${top} is not the top of a git checkout.`, "Nothing was changed.");
  });
}

/** Falls back to SHA-1 if a task has destroyed the repository. */
export const objectFormatOf = (top: string) =>
  openRepository(top).then(
    ({ objectFormat }) => objectFormat,
    () => "sha1",
  );

/** Empty if there is no commit yet. */
export const headOf = (git: Git) => line(orNothing(git(["rev-parse", "-q", "--verify", "HEAD"])));

/** The full name of the branch that is checked out, such as "refs/heads/main". Empty if HEAD is detached. */
export const currentBranch = (git: Git) => line(orNothing(git(["symbolic-ref", "-q", "HEAD"])));

export async function indexOf(git: Git): Promise<IndexEntry[]> {
  return namesIn(await git(["ls-files", "-z", "-v", "--stage"])).map((entry) => {
    const tab = entry.indexOf("\t");
    const [tag = "", mode = "", object = "", stage] = entry.slice(0, tab).split(" ");
    const flag = tag === "S" || tag === "s" ? "skip-worktree" : tag === "h" ? "assume-unchanged" : undefined;
    return {
      name: entry.slice(tab + 1),
      mode,
      object,
      isConflicted: stage !== "0",
      isSubmodule: mode === GITLINK,
      flag,
    };
  });
}

/** Lines for `git update-index --index-info`. They carry no cached stat data, so git must read the files again. */
export const indexLines = (entries: IndexEntry[]) =>
  entries.map(({ mode, object, name }) => `${mode} ${object} 0\t${name}`);

export interface Status {
  /** Changed, deleted or new files. A nested repository that isn't a submodule ends in "/". */
  changed: Name[];
  /** A folder ends in "/". */
  ignored: Name[];
}

export async function statusOf(git: Git, settings: Setting[] = []): Promise<Status> {
  const flags = ["--untracked-files=all", "--ignored=matching", "--no-renames", "--ignore-submodules=all"];
  const entries = namesIn(await git(["status", "-z", "--porcelain", ...flags], { settings }));
  const where = (isIgnored: boolean) =>
    entries.filter((entry) => entry.startsWith("!!") === isIgnored).map((entry) => entry.slice(3));
  return { changed: where(false), ignored: where(true) };
}

/** Throws if the uncommitted files are too large, because each is copied or stored whole. */
export function requireModest(top: string, uncommitted: Name[]): void {
  const bytes = uncommitted.reduce((sum, name) => sum + (statOf(top, name)?.size ?? 0), 0);
  if (bytes > MAX_UNCOMMITTED_BYTES) {
    throw new Problem(`${top} has over 1 GiB of uncommitted files.`, "Have git ignore the big ones.");
  }
}

/** Those of the names that are the tops of repositories, as paths. */
export function repositoriesAmong(top: string, names: Name[]): string[] {
  const paths = new Set(names.map((name) => asText(name).replace(/\/$/, "")));
  return [...paths].sort().filter((path) => {
    const folder = join(top, path);
    return existsSync(join(folder, ".git")) && lstatSync(folder).isDirectory() && realpathSync(folder) === folder;
  });
}

/** The repository at `top`, then its submodules and any others inside it that it doesn't ignore: "." and "./PATH". */
export async function repositoriesIn(top: string, inner = "."): Promise<string[]> {
  const git = repositoryAt(join(top, inner));
  const [index, others] = await Promise.all([
    indexOf(git).catch(() => undefined),
    orNothing(git(["ls-files", "-z", "--others", "--exclude-standard"])),
  ]);
  if (!index) return inner === "." ? [inner] : [];
  const submodules = index.filter(({ isSubmodule }) => isSubmodule).map(({ name }) => name);
  const found = [inner];
  for (const path of repositoriesAmong(join(top, inner), [...submodules, ...namesIn(others).filter(isFolderName)])) {
    found.push(...(await repositoriesIn(top, `${inner}/${path}`)));
  }
  return found;
}

export const isFolderName = (name: Name) => name.endsWith("/");

/** The repository's folder of objects, and those that it borrows from. */
export function objectFoldersOf({ top, commonFolder }: Repository): string[] {
  const folders = new Set([realpathSync(join(commonFolder, "objects"))]);
  for (const folder of folders) {
    const file = join(folder, "info", "alternates");
    for (const entry of existsSync(file) ? readFileSync(file, "utf8").split("\n") : []) {
      if (!entry || entry.startsWith("#")) continue;
      const lender = resolve(folder, entry);
      if (!existsSync(lender)) {
        throw new Problem(
          `${top} borrows git objects from ${lender}, which is missing or outside the workspaces.`,
          `Its owner can list that folder under \`read\` in a sandbox profile, or run \`git repack -a -d\` in the checkout and delete ${file}.`,
        );
      }
      folders.add(realpathSync(lender));
    }
  }
  return [...folders];
}

const OPERATIONS = [
  ["rebase-merge", "a rebase"],
  ["rebase-apply/applying", "`git am`"],
  ["rebase-apply", "a rebase"],
  ["MERGE_HEAD", "a merge"],
  ["CHERRY_PICK_HEAD", "a cherry-pick"],
  ["REVERT_HEAD", "a revert"],
  ["sequencer", "a cherry-pick or revert"],
  ["BISECT_LOG", "a bisection"],
] as const;

/** What the owner is in the middle of, if anything. */
export function unfinishedOperation({ gitFolder }: Repository): string | undefined {
  return OPERATIONS.find(([file]) => existsSync(join(gitFolder, file)))?.[1];
}
