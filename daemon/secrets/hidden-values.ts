/** The values of the hidden files and git settings around a job, and of the hidden files in those repositories' history. */
import { lstatSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { credentialsIn, privateTextsIn } from "../policy/credential-values.ts";
import { hiddenTest } from "../policy/hidden-names.ts";
import type { Policy } from "../policy/policy.ts";
import { contains } from "../policy/real-path.ts";
import { textOf } from "../policy/small-file.ts";
import { workspaceRoots } from "../policy/workspace-roots.ts";
import { HiddenHistory } from "./hidden-history.ts";

const MAX_FILES = 5000;
const MAX_VALUES_OF_A_FILE = 500;
const MAX_REMEMBERED_FILES = 4 * MAX_FILES;
/** For the histories of all the repositories that one command may show. */
const MAX_HISTORY_MS = 20_000;
/** What these hold is public, even where a hidden file beside them holds it too. */
const EXAMPLES = [".env.example", ".env.sample", ".env.template"];
const MAY_VISIT_MANY = /\b(for|while|find|xargs|foreach|parallel)\b/;

export interface CredentialSources {
  hiddenFiles: string[];
  gitSettings: string[];
  repositories: string[];
}

export class HiddenValues {
  readonly #history: HiddenHistory;
  readonly #files = new Map<string, { stamp: string; values: string[] }>();
  /** A file is hidden outright, or else for the credentials in it. */
  readonly #isSettings = hiddenTest([]);

  /** `folder` keeps what is known of each repository's history. */
  constructor(folder: string) {
    this.#history = new HiddenHistory(folder);
  }

  /** Reads only the files that have changed. */
  inFiles({ hiddenFiles, gitSettings }: CredentialSources): string[] {
    const ofHidden = (path: string) => this.#valuesIn(basename(path), textOf(path), dirname(path));
    return [
      ...hiddenFiles.slice(0, MAX_FILES).flatMap((path) => this.#remembered(path, ofHidden)),
      ...gitSettings
        .slice(0, MAX_FILES)
        .flatMap((path) => this.#remembered(path, () => credentialsIn("", textOf(path)))),
    ];
  }

  /**
   * Covers the repository around `folder`, and those that the shell `line` names or loops over. New commits are searched
   * only if it may run git, as a line that is undefined may.
   */
  async inHistory({ repositories }: CredentialSources, policy: Policy, folder: string, line: string | undefined) {
    const runsGit = line === undefined || /\bgit\b/.test(line);
    const isNamed = (top: string) =>
      runsGit && line !== undefined && (line.includes(basename(top)) || MAY_VISIT_MANY.test(line));
    const around = repositories.filter((top) => contains(top, folder));
    const [isHidden, deadline] = [hiddenTest(policy.hidden), performance.now() + MAX_HISTORY_MS];
    const roots = workspaceRoots(policy.workspaces).map(({ real }) => real);
    const values: string[] = [];
    for (const top of new Set([...around, ...repositories.filter(isNamed)])) {
      const prefixes = roots.filter((root) => contains(root, top)).map((root) => relative(root, top));
      const isWanted = (name: string) =>
        prefixes.some((prefix) => {
          const names = join(prefix, name).split("/");
          return names.some((_, at) => isHidden(names.slice(0, at + 1).join("/"), at < names.length - 1, () => true));
        });
      const search = {
        top,
        isWanted,
        rules: JSON.stringify([prefixes, policy.hidden]),
        deadline: runsGit ? deadline : 0,
      };
      for (const { name, text } of await this.#history.versionsIn(search))
        values.push(...this.#valuesIn(basename(name), text, join(top, dirname(name))));
    }
    return values;
  }

  #valuesIn(name: string, text: string, folder: string): string[] {
    const values = (this.#isSettings(name, false, () => true) ? credentialsIn : privateTextsIn)(name, text);
    const examples = values.length > 0 ? EXAMPLES.map((example) => textOf(join(folder, example))).join("\n") : "";
    return values.filter((value) => !examples.includes(value)).slice(0, MAX_VALUES_OF_A_FILE);
  }

  #remembered(path: string, read: (path: string) => string[]): string[] {
    const stamp = stampOf(path);
    const known = this.#files.get(path);
    if (known?.stamp === stamp) return known.values;
    if (this.#files.size >= MAX_REMEMBERED_FILES) this.#files.clear();
    const values = stamp ? read(path) : [];
    this.#files.set(path, { stamp, values });
    return values;
  }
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
