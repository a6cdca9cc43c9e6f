/** The values of the hidden files and git settings around a job, and of the hidden files in those repositories' history. */
import { lstatSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { messageOf } from "../../common/problem.ts";
import { credentialsIn, privateLinesIn, shortPasswordsIn } from "../policy/credential-values.ts";
import { parseGitSettings } from "../policy/git-settings.ts";
import { hiddenTest } from "../policy/hidden-names.ts";
import type { Policy } from "../policy/policy.ts";
import { contains } from "../policy/real-path.ts";
import { textOf } from "../policy/small-file.ts";
import { workspaceRoots } from "../policy/workspace-roots.ts";
import { HiddenHistory } from "./hidden-history.ts";
import { MAX_LINES_BYTES, type Values } from "./history-values.ts";
import { spellingsOfSetting, spellingsOfShort } from "./short-passwords.ts";

const MAX_FILES = 5000;
const MAX_VALUES_OF_A_FILE = 500;
const MAX_REMEMBERED_FILES = 4 * MAX_FILES;
/** Each has some hundreds of spellings. */
const MAX_SHORT = 20;
/** How long a command waits for histories to be searched. */
const HISTORY_PATIENCE_MS = 20_000;
/** Any script may run git, but to look for new commits would slow every command. */
const HISTORY_FRESH_MS = 60_000;
/** What these hold is public, even where a hidden file beside them holds it too. */
const EXAMPLES = [".env.example", ".env.sample", ".env.template"];
const MAY_VISIT_MANY = /\b(for|while|find|xargs|foreach|parallel|submodules?)\b/;
/** These print nothing of old commits, so they may run before a history has been searched. */
const PRINTS_NO_HISTORY =
  /^\s*(cd\s|git (status|add|commit|push|rev-parse|ls-files)\b(?!.*\s-(-verbose|-patch|\w*[vpi]\w*\b))|$)/;
const BARE_SHELL = /(^|[\s/])(ba|da|fi|z)?sh( +-[\w-]+)*\s*$/;

/** With `unsearched`, the values aren't all known. It names the repository and the cause. */
export interface HistoryValues {
  values: string[];
  unsearched?: string;
}

/** What is known of a job before it runs. Without a line, it is a file job. */
export interface Intent {
  line?: string;
  takesInput?: boolean;
}

const NO_VALUES: Values = { credentials: [], lines: [] };

export interface CredentialSources {
  hiddenFiles: string[];
  gitSettings: string[];
  repositories: string[];
  /** For a job in a clone, or one that prepares it again: the owner's checkout, and the clone's folders of objects. */
  clone?: { original: string; borrowed: string[] } | undefined;
}

export class HiddenValues {
  readonly #history: HiddenHistory;
  readonly #files = new Map<string, { stamp: string; values: Values }>();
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

  /** Reads only the files that have changed. */
  inFiles({ hiddenFiles, gitSettings }: CredentialSources): string[] {
    const ofHidden = (path: string) => this.#valuesIn(basename(path), textOf(path), dirname(path));
    return listed([
      ...gitSettings.slice(0, MAX_FILES).map((path) => this.#remembered(path, valuesInGitSettings)),
      ...hiddenFiles.slice(0, MAX_FILES).map((path) => this.#remembered(path, ofHidden)),
    ]);
  }

  /** Covers the repository around `folder`, and those that the shell line names or loops over. A bare shell may visit any. */
  async inHistory(
    { repositories, clone }: CredentialSources,
    policy: Policy,
    folder: string,
    { line, takesInput }: Intent,
  ): Promise<HistoryValues> {
    const isHarmless = !takesInput && printsNoHistory(line ?? "");
    const runsGit = takesInput || (!isHarmless && /\bgit\b/.test(line ?? ""));
    const visitsMany = runsGit && (MAY_VISIT_MANY.test(line ?? "") || (takesInput && BARE_SHELL.test(line ?? "")));
    const isNamed = (top: string) => visitsMany || line?.includes(basename(top));
    const around = repositories.filter((top) => contains(top, folder) || top === clone?.original);
    const now = performance.now();
    const since = line === undefined ? undefined : now - (runsGit ? 0 : HISTORY_FRESH_MS);
    const testFor = hiddenNamesUnder(policy);
    const values: Values[] = [];
    for (const top of new Set([...around, ...repositories.filter(isNamed)])) {
      const search = {
        ...{ top, since, ...testFor(top) },
        borrowed: clone && contains(clone.original, top) ? clone.borrowed : [],
        valuesIn: (name: string, text: string) => this.#valuesIn(basename(name), text, join(top, dirname(name))),
      };
      // A command that may not need git waits only at the start of a long search.
      const waitsFrom = runsGit ? now : Math.min(now, this.#history.searchingSince(search) ?? now);
      const found = await within(
        waitsFrom + this.#patienceMs - performance.now(),
        this.#history.valuesIn(search),
      ).catch((error) => `The history of ${top} can't be searched for hidden files, because ${messageOf(error)}`);
      if (typeof found === "object") {
        values.push(found);
        continue;
      }
      if (isHarmless) continue;
      const progress = this.#history.progressOf(search).toLocaleString("en");
      const slow = `The history of ${top} is still being searched for hidden files (${progress} commits so far)`;
      return { values: listed(values), unsearched: found ?? slow };
    }
    return { values: listed(values) };
  }

  #valuesIn(name: string, text: string, folder: string): Values {
    const examples = EXAMPLES.map((example) => textOf(join(folder, example))).join("\n");
    const kept = (values: string[]) => values.filter((each) => !examples.includes(each)).slice(0, MAX_VALUES_OF_A_FILE);
    // A value in a file of variables may run over several lines, as a private key does.
    const isSettings = this.#isSettings(name, false, () => true) && !name.endsWith(".env");
    const lines = isSettings ? [] : privateLinesIn(name, text);
    const short = shortPasswordsIn(name, text).filter(({ whole }) => !examples.includes(whole));
    const credentials = [...kept(credentialsIn(name, text)), ...short.slice(0, MAX_SHORT).flatMap(spellingsOfShort)];
    return { credentials, lines: kept(lines) };
  }

  #remembered(path: string, read: (path: string) => Values): Values {
    const stamp = stampOf(path);
    const known = this.#files.get(path);
    if (known?.stamp === stamp) return known.values;
    if (this.#files.size >= MAX_REMEMBERED_FILES) this.#files.clear();
    const values = stamp ? read(path) : NO_VALUES;
    this.#files.set(path, { stamp, values });
    return values;
  }
}

/** Every credential, and as many lines as there is room for. Small files come first, because a key is one. */
function listed(files: Values[]): string[] {
  let room = MAX_LINES_BYTES;
  const fits = (line: string) => {
    room -= line.length;
    return room >= 0;
  };
  const smallFirst = files.toSorted((a, b) => a.lines.length - b.lines.length);
  return [
    ...files.flatMap(({ credentials }) => credentials),
    ...smallFirst.flatMap(({ lines }) => (room > 0 ? lines.filter(fits) : [])),
  ];
}

function printsNoHistory(line: string): boolean {
  const commands = line.replace(/'[^']*'|"[^"]*"/g, "_").split(/[;&|\n]/);
  return !/[`\\]|[$<>]\(/.test(line) && commands.every((command) => PRINTS_NO_HISTORY.test(command));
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
function valuesInGitSettings(path: string): Values {
  const text = textOf(path);
  const printed = parseGitSettings(text).map(([key, value]) => `${key.replace(/^.*\./s, "")}=${value}`);
  const both = [text, ...printed].join("\n");
  const short = shortPasswordsIn("", both).slice(0, MAX_SHORT);
  return { credentials: [...credentialsIn("", both), ...short.flatMap(spellingsOfSetting)], lines: [] };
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
