/** Git trees as values: comparing, editing and merging them touches no checkout. */
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { messageOf, Problem } from "../../common/problem.ts";
import { emptyTree, updateIndex } from "./checkpoint.ts";
import { fileAt } from "./copy.ts";
import { type Name, nameList, namesIn } from "./file-names.ts";
import { type Git, line } from "./git.ts";
import { convertedAmong, copyLineEnds } from "./line-ends.ts";
import type { Original } from "./original.ts";
import { type RawGit, scratchFolder } from "./raw-git.ts";
import { indexOf } from "./repository.ts";
import { finderAmong } from "./spellings.ts";

const ABSENT = "000000";
const GITLINK = "160000";
/** Ends the name of the task's version of a file that conflicts and can't have markers. */
export const TASKS_VERSION = "~task";
const NOBODY = Object.fromEntries(
  ["AUTHOR", "COMMITTER"].flatMap((role) => [
    [`GIT_${role}_NAME`, "Farhand"],
    [`GIT_${role}_EMAIL`, "farhand@localhost"],
  ]),
);

/** One file in a tree. */
export interface Entry {
  name: Name;
  mode: string;
  object: string;
}

export const isAbsent = ({ mode }: Entry) => mode === ABSENT;
export const isSubmodule = ({ mode }: Entry) => mode === GITLINK;
export const entryLines = (entries: Entry[]) =>
  nameList(entries.map(({ mode, object, name }) => `${mode} ${object}\t${name}`));

export interface Merged {
  /** The merged tree. Files that conflict have conflict markers. */
  tree: string;
  conflicts: Name[];
}

export class Trees {
  /** Runs with an empty work tree. New objects go to the checkpoint. */
  readonly git: Git;
  readonly #raw: RawGit;
  readonly #objects: string;
  readonly #original: Original | undefined;
  readonly #trees = new Map<string, string>();

  /** With `original`, merges allow for the line ends that git converts there. */
  constructor(raw: RawGit, objects: string, original?: Original) {
    this.#original = original;
    this.#raw = raw;
    this.#objects = objects;
    this.git = this.#at(scratchFolder());
  }

  /** The tree of a commit or tree id. An empty string, meaning no commit, gives the empty tree. */
  async treeOf(id: string): Promise<string> {
    const tree =
      this.#trees.get(id) ?? (await (id ? line(this.git(["rev-parse", `${id}^{tree}`])) : emptyTree(this.git)));
    this.#trees.set(id, tree).set(tree, tree);
    return tree;
  }

  /** The entries of `to` that differ from `from`. A deleted file is an absent entry. */
  async changes(from: string, to: string): Promise<Entry[]> {
    if (from === to) return [];
    // Git accepts a commit in place of its tree.
    const sides = [from || (await this.treeOf("")), to || (await this.treeOf(""))];
    const fields = namesIn(await this.git(["diff-tree", "-r", "-z", "--no-renames", ...sides]));
    return fields.flatMap((field, at) => {
      const [, mode = "", , object = ""] = at % 2 === 0 ? field.split(" ") : [];
      return mode ? { name: fields[at + 1] ?? "", mode, object } : [];
    });
  }

  /** The tree with these entries, and with the named files as they are in the folder `top`. */
  async edit(tree: string, entries: Entry[], files?: { top: string; names: Name[] }): Promise<string> {
    if (entries.length === 0 && !files?.names.length) return this.treeOf(tree);
    const find = finderAmong(files?.names ?? []);
    const present = new Set(files?.names.filter((name) => find(files.top, name)));
    const git = this.#at(files && present.size > 0 ? files.top : scratchFolder());
    await git(["read-tree", tree || "--empty"]);
    await updateIndex(git, files?.names.filter((name) => !present.has(name)) ?? [], [...present]);
    if (entries.length > 0) await git(["update-index", "-z", "--index-info"], { input: entryLines(entries) });
    return this.#write(git);
  }

  /** The tree with the named files as `source` has them. */
  async take(tree: string, source: string, names: Name[]): Promise<string> {
    if (names.length === 0) return tree;
    const wanted = new Set(names);
    return this.edit(
      tree,
      (await this.changes(tree, source)).filter(({ name }) => wanted.has(name)),
    );
  }

  /** Writes those of the named files that the tree has into a folder. */
  async extract(tree: string, names: Name[], folder: string): Promise<void> {
    mkdirSync(folder, { recursive: true });
    const git = this.#at(folder);
    await git(["read-tree", tree]);
    const wanted = new Set(names);
    const found = (await indexOf(git)).filter(({ name, isSubmodule }) => wanted.has(name) && !isSubmodule);
    await git(["checkout-index", "-z", "--force", "--stdin"], { input: nameList(found.map(({ name }) => name)) });
  }

  /** Merges as `git merge` does. In markers, ours is "HEAD" and theirs is "task". Where line ends conflict, ours stay. */
  async merge(...given: [base: string, ours: string, theirs: string]): Promise<Merged> {
    const [base = "", ours = "", theirs = ""] = await Promise.all(given.map((id) => this.treeOf(id)));
    const merged = await this.#mergeBytes(base, ours, theirs);
    const names =
      this.#original && merged.conflicts.length > 0 ? await convertedAmong(this.#original, merged.conflicts) : [];
    if (names.length === 0) return merged;
    const models = scratchFolder();
    await this.extract(ours, names, models);
    const likeOurs = async (tree: string) => {
      const top = scratchFolder();
      await this.extract(tree, names, top);
      return this.edit(tree, [], { top, names: copyLineEnds(models, top, names) });
    };
    const [newBase, newTheirs] = await Promise.all([likeOurs(base), likeOurs(theirs)]);
    return newBase === base && newTheirs === theirs ? merged : this.#mergeBytes(newBase, ours, newTheirs);
  }

  /** Runs `git merge` in an empty folder. */
  async #mergeBytes(base: string, ours: string, theirs: string): Promise<Merged> {
    if (ours === base) return { tree: theirs, conflicts: [] };
    if (theirs === base || theirs === ours) return { tree: ours, conflicts: [] };

    const folder = scratchFolder();
    const git = this.#at(folder);
    const commit = (tree: string, ...parent: string[]) =>
      line(git(["commit-tree", "-m", "merge", ...parent, tree], { env: NOBODY }));
    const root = await commit(base);
    await git(["update-ref", "--no-deref", "HEAD", await commit(ours, "-p", root)]);
    await git(["update-ref", "refs/heads/task", await commit(theirs, "-p", root)]);
    await git(["read-tree", ours]);
    // Check out the .gitattributes files, because they choose merge drivers, such as "union" for a changelog.
    const attributes = namesIn(await git(["ls-files", "-z"])).filter((name) => /(^|\/)\.gitattributes$/.test(name));
    await git(["checkout-index", "-z", "--index", "--stdin"], { input: nameList(attributes) });
    const failure = await git(["merge", "-q", "--no-commit", "--no-ff", "task"], { env: NOBODY }).then(
      () => undefined,
      messageOf,
    );
    await git(["merge", "--quit"]);

    const unmerged = failure === undefined ? [] : (await indexOf(git)).filter(({ isConflicted }) => isConflicted);
    if (failure !== undefined && unmerged.length === 0) throw new Problem(`Git couldn't merge the changes: ${failure}`);
    // The entries of a name are in the order base, ours, theirs. Git doesn't write a file if it keeps ours.
    const kept = new Map(unmerged.map((entry) => [entry.name, entry]));
    const written = [...kept.keys()].filter((name) => fileAt(folder, name));
    const entries: Entry[] = [...kept.values()];
    for (const own of kept.size > written.length ? await this.changes(theirs, ours) : []) {
      const other = kept.get(own.name);
      if (!other || fileAt(folder, own.name) || isAbsent(own) || other.object === own.object) continue;
      entries.push(own, ...(isSubmodule(own) ? [] : [{ ...other, name: own.name + TASKS_VERSION }]));
    }
    if (kept.size > 0) await git(["update-index", "-z", "--index-info"], { input: entryLines(entries) });
    await updateIndex(git, [], written);
    return { tree: await this.#write(git), conflicts: [...kept.keys()] };
  }

  async #write(git: Git): Promise<string> {
    const tree = await line(git(["write-tree", "--missing-ok"]));
    this.#trees.set(tree, tree);
    return tree;
  }

  #at(workTree: string): Git {
    return this.#raw({ workTree, index: join(scratchFolder(), "index"), objects: this.#objects });
  }
}
