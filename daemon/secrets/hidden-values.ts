/** The values of the hidden files and git settings around a job, and of the hidden files in those repositories' history. */
import { lstatSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { credentialsIn, privateLinesIn } from "../policy/credential-values.ts";
import { parseGitSettings } from "../policy/git-settings.ts";
import { hiddenTest } from "../policy/hidden-names.ts";
import type { Policy } from "../policy/policy.ts";
import { contains } from "../policy/real-path.ts";
import { textOf } from "../policy/small-file.ts";
import { workspaceRoots } from "../policy/workspace-roots.ts";
import { HiddenHistory, type Version } from "./hidden-history.ts";

const MAX_FILES = 5000;
const MAX_VALUES_OF_A_FILE = 500;
const MAX_REMEMBERED_FILES = 4 * MAX_FILES;
/** For the lines that are no credential, such as a hidden table's rows. The search for them is built for each job. */
const MAX_LINES_BYTES = 128 * 1024;
const MAX_INCLUDED_FILES = 16;
/** After this, one command starts no search of a further repository's history. */
const MAX_HISTORY_MS = 20_000;
/** Any script may run git, but to look for new commits would slow every command. */
const HISTORY_FRESH_MS = 60_000;
/** What these hold is public, even where a hidden file beside them holds it too. */
const EXAMPLES = [".env.example", ".env.sample", ".env.template"];
const MAY_VISIT_MANY = /\b(for|while|find|xargs|foreach|parallel)\b/;
const BARE_SHELL = /(^|[\s/])(ba|da|fi|z)?sh( +-[\w-]+)*\s*$/;

interface Values {
  credentials: string[];
  lines: string[];
  /** The files that git's settings include. */
  included?: string[];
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
}

export class HiddenValues {
  readonly #history: HiddenHistory;
  readonly #files = new Map<string, { stamp: string; values: Values }>();
  readonly #versions = new WeakMap<Version, Values>();
  /** A file is hidden outright, or else for the credentials in it. */
  readonly #isSettings = hiddenTest([]);

  /** `folder` keeps what is known of each repository's history. */
  constructor(folder: string) {
    this.#history = new HiddenHistory(folder);
  }

  /** Reads only the files that have changed. */
  inFiles({ hiddenFiles, gitSettings }: CredentialSources): string[] {
    const ofHidden = (path: string) => this.#valuesIn(basename(path), textOf(path), dirname(path));
    const ofSettings = (path: string) => this.#remembered(path, valuesInGitSettings);
    const settings = gitSettings.slice(0, MAX_FILES).map(ofSettings);
    return listed([
      ...settings,
      ...settings.flatMap(({ included = [] }) => included.map(ofSettings)),
      ...hiddenFiles.slice(0, MAX_FILES).map((path) => this.#remembered(path, ofHidden)),
    ]);
  }

  /** Covers the repository around `folder`, and those that the shell line names or loops over. A bare shell may visit any. */
  async inHistory({ repositories }: CredentialSources, policy: Policy, folder: string, { line, takesInput }: Intent) {
    const runsGit = takesInput || /\bgit\b/.test(line ?? "");
    const visitsMany = runsGit && (MAY_VISIT_MANY.test(line ?? "") || (takesInput && BARE_SHELL.test(line ?? "")));
    const isNamed = (top: string) => visitsMany || line?.includes(basename(top));
    const maxAgeMs = runsGit ? 0 : HISTORY_FRESH_MS;
    const around = repositories.filter((top) => contains(top, folder));
    const [isHidden, deadline] = [hiddenTest(policy.hidden), performance.now() + MAX_HISTORY_MS];
    const roots = workspaceRoots(policy.workspaces).map(({ real }) => real);
    const values: Values[] = [];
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
        maxAgeMs: line !== undefined && performance.now() < deadline ? maxAgeMs : Number.POSITIVE_INFINITY,
      };
      for (const version of await this.#history.versionsIn(search)) {
        const { name, text } = version;
        const found = this.#versions.get(version) ?? this.#valuesIn(basename(name), text, join(top, dirname(name)));
        this.#versions.set(version, found);
        values.push(found);
      }
    }
    return listed(values);
  }

  #valuesIn(name: string, text: string, folder: string): Values {
    const examples = EXAMPLES.map((example) => textOf(join(folder, example))).join("\n");
    const kept = (values: string[]) => values.filter((each) => !examples.includes(each)).slice(0, MAX_VALUES_OF_A_FILE);
    // A value in a file of variables may run over several lines, as a private key does.
    const isSettings = this.#isSettings(name, false, () => true) && !name.endsWith(".env");
    const lines = isSettings ? [] : privateLinesIn(name, text);
    return { credentials: kept(credentialsIn(name, text)), lines: kept(lines) };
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

/** Only an included file inside the checkout counts. A job may have written these settings, and can't read any other. */
function valuesInGitSettings(path: string): Values {
  const text = textOf(path);
  const included = parseGitSettings(text)
    .flatMap(([key, value]) => (/^include(if\..*)?\.path$/.test(key) ? resolve(dirname(path), value) : []))
    .filter((file) => contains(dirname(dirname(path)), file));
  return { credentials: credentialsIn("", text), lines: [], included: included.slice(0, MAX_INCLUDED_FILES) };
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
