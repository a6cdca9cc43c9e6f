/** The values of the hidden files and git settings around a job, and of the hidden files in those repositories' history. */
import { lstatSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { messageOf, Problem } from "../../common/problem.ts";
import { type Credential, everyCredentialIn, privateLinesIn, type ShortPassword } from "../policy/credential-values.ts";
import { parseGitSettings } from "../policy/git-settings.ts";
import { hiddenTest } from "../policy/hidden-names.ts";
import type { Policy } from "../policy/policy.ts";
import { contains } from "../policy/real-path.ts";
import { textOf } from "../policy/small-file.ts";
import { workspaceRoots } from "../policy/workspace-roots.ts";
import { gitIntentOf, type Intent } from "./git-intent.ts";
import { HiddenHistory, type Search } from "./hidden-history.ts";
import { hiddenTextOf, inMiB, MAX_VALUES_BYTES } from "./hidden-text.ts";
import { spellingsOfSetting, spellingsOfShort } from "./short-passwords.ts";

const MAX_REMEMBERED = { files: 200_000, bytes: 4 * MAX_VALUES_BYTES };
/** How long a command waits for histories to be searched. */
const HISTORY_PATIENCE_MS = 20_000;
/** A command that visits many repositories waits that long for each, until this much time has passed. */
const MANY_HISTORIES_MS = 120_000;
/** Any script may run git, but to look for new commits would slow every command. */
const HISTORY_FRESH_MS = 60_000;
/** What these hold is public, even where a hidden file beside them holds it too. */
const EXAMPLES = [".env.example", ".env.sample", ".env.template"];

/** One list for each file or history. A list is the same object for as long as its source is unchanged. */
export type ValueLists = string[][];

/** With `unsearched`, the values aren't all known. It names the repository and the cause. */
export interface HistoryValues {
  values: ValueLists;
  unsearched?: string;
}

interface FileValues {
  stamp: string;
  values: string[];
  bytes: number;
}

export interface CredentialSources {
  hiddenFiles: string[];
  gitSettings: string[];
  repositories: string[];
  /** For a job in a clone, or one that prepares it again: the owner's checkout, the clone's folders of objects and its own git folder. */
  clone?: { original: string; borrowed: string[]; gitFolder?: string | undefined } | undefined;
}

export class HiddenValues {
  readonly #history: HiddenHistory;
  readonly #files = new Map<string, FileValues>();
  #rememberedBytes = 0;
  readonly #patienceMs: number;
  /** A file is hidden outright, or else for the credentials in it. */
  readonly #isSettings = hiddenTest([]);

  /** `folder` keeps what is known of each repository's history. */
  constructor(folder: string, patienceMs = HISTORY_PATIENCE_MS) {
    this.#patienceMs = patienceMs;
    this.#history = new HiddenHistory(folder);
  }

  get isSearching(): boolean {
    return this.#history.isSearching;
  }

  /** Reads only the files that have changed. Throws a Problem if they hold more than can be masked. */
  inFiles({ hiddenFiles, gitSettings }: CredentialSources): ValueLists {
    const ofHidden = (path: string) => this.#valuesIn(basename(path), hiddenTextOf(path), dirname(path));
    let room = MAX_VALUES_BYTES;
    const valuesOf = (path: string, read: (path: string) => string[]) => {
      const { values, bytes } = this.#remembered(path, read);
      room -= bytes;
      if (room >= 0) return values;
      throw new Problem(
        `The hidden files hold over ${inMiB(MAX_VALUES_BYTES)} of values, which is more than can be masked. The last one read was ${path}.`,
        "The machine's owner can list a data set's folder under `hidden` instead of its files, or move it out of the workspace.",
      );
    };
    return [
      ...gitSettings.map((path) => valuesOf(path, valuesInGitSettings)),
      ...hiddenFiles.map((path) => valuesOf(path, ofHidden)),
    ].filter(({ length }) => length > 0);
  }

  /** Covers the repository around `folder`, and those that the job may visit. */
  async inHistory(
    { repositories, clone }: CredentialSources,
    policy: Policy,
    folder: string,
    intent: Intent,
  ): Promise<HistoryValues> {
    const { isHarmless, runsGit, mayVisit } = gitIntentOf(intent, folder);
    const isNamed = (top: string) => mayVisit(basename(top));
    const around = repositories.filter((top) => contains(top, folder) || top === clone?.original);
    const now = performance.now();
    const since = intent.line === undefined ? undefined : now - (runsGit ? 0 : HISTORY_FRESH_MS);
    const testFor = hiddenNamesUnder(policy);
    const values: ValueLists = [];
    const searchOf = (top: string) => ({
      ...{ top, since, ...testFor(top) },
      borrowed: clone && contains(clone.original, top) ? clone.borrowed : [],
      valuesIn: (name: string, text: string) => this.#valuesIn(basename(name), text, join(top, dirname(name))),
    });
    const searches: Search[] = [...new Set([...around, ...repositories.filter(isNamed)])].map(searchOf);
    if (clone?.gitFolder) {
      const borrowed = [...clone.borrowed, join(clone.gitFolder, "objects")];
      searches.push({ ...searchOf(clone.original), borrowed, fetchedInto: clone.gitFolder });
    }
    for (const search of searches) {
      const { top } = search;
      // A command that may not need git waits only at the start of a long search.
      const waitsFrom = runsGit
        ? Math.min(performance.now(), now + MANY_HISTORIES_MS)
        : Math.min(now, this.#history.searchingSince(search) ?? now);
      const found = await within(
        waitsFrom + this.#patienceMs - performance.now(),
        this.#history.valuesIn(search),
      ).catch((error) => `The history of ${top} can't be searched for hidden files, because ${messageOf(error)}`);
      if (typeof found === "object") {
        if (found.length > 0) values.push(found);
        continue;
      }
      if (isHarmless) continue;
      const progress = this.#history.progressOf(search).toLocaleString("en");
      const slow = `The history of ${top} is still being searched for hidden files (${progress} commits so far)`;
      return { values, unsearched: found ?? slow };
    }
    return { values };
  }

  #valuesIn(name: string, text: string, folder: string): string[] {
    const examples = EXAMPLES.map((example) => textOf(join(folder, example))).join("\n");
    // A value in a file of variables may run over several lines, as a private key does.
    const isSettings = this.#isSettings(name, false, () => true) && !name.endsWith(".env");
    const found = [...everyCredentialIn(name, text), ...(isSettings ? [] : privateLinesIn(name, text))];
    return spelledOut(
      found.filter((each) => !examples.includes(typeof each === "string" ? each : each.whole)),
      spellingsOfShort,
    );
  }

  #remembered(path: string, read: (path: string) => string[]): FileValues {
    const stamp = stampOf(path);
    const known = this.#files.get(path);
    if (known?.stamp === stamp) return known;
    if (this.#files.size >= MAX_REMEMBERED.files || this.#rememberedBytes > MAX_REMEMBERED.bytes) {
      this.#files.clear();
      this.#rememberedBytes = 0;
    }
    const values = stamp ? read(path) : [];
    const file = { stamp, values, bytes: values.reduce((total, { length }) => total + length, 0) };
    this.#files.set(path, file);
    this.#rememberedBytes += file.bytes;
    return file;
  }
}

/** A short password has some hundreds of spellings. This stops once there are too many for the caller to accept. */
function spelledOut(found: Credential[], spell: (password: ShortPassword) => string[]): string[] {
  const values = new Set<string>();
  let bytes = 0;
  for (const each of found) {
    if (bytes > MAX_VALUES_BYTES) break;
    for (const value of typeof each === "string" ? [each] : [each.whole, ...spell(each)]) {
      if (!values.has(value)) bytes += value.length;
      values.add(value);
    }
  }
  return [...values];
}

/** Gives the test for the names in the repository at `top`, and a text that changes when the test does. */
function hiddenNamesUnder({ hidden, workspaces }: Policy) {
  const isHidden = hiddenTest(hidden);
  const roots = workspaceRoots(workspaces).map(({ real }) => real);
  return (top: string) => {
    const prefixes = roots.filter((root) => contains(root, top)).map((root) => relative(root, top));
    const isWanted = (name: string) =>
      prefixes.some((prefix) => {
        const names = join(prefix, name).split("/");
        return names.some((_, at) => isHidden(names.slice(0, at + 1).join("/"), at < names.length - 1, () => true));
      });
    return { isWanted, rules: JSON.stringify([prefixes, hidden]) };
  };
}

/** Undefined if the work takes longer. It then goes on. */
function within<Result>(ms: number, work: Promise<Result>): Promise<Result | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), Math.max(0, ms));
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Git prints a setting in other spellings than its file has. */
function valuesInGitSettings(path: string): string[] {
  const text = hiddenTextOf(path);
  const printed = parseGitSettings(text).map(([key, value]) => `${key.replace(/^.*\./s, "")}=${value}`);
  return spelledOut(everyCredentialIn("", [text, ...printed].join("\n")), spellingsOfSetting);
}

/** Empty for anything but a file. A link may be a job's, and lead anywhere. */
function stampOf(path: string): string {
  try {
    const stats = lstatSync(path);
    return stats.isFile() ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : "";
  } catch {
    // No job can read it either.
    return "";
  }
}
