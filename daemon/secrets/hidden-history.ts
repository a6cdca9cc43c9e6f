/** Finds the committed versions of a repository's hidden files. On disk it keeps their ids, and never their content. */
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { decoded } from "../policy/small-file.ts";
import { inheritedEnvironment } from "../processes/environment.ts";
import { programPath } from "../processes/programs.ts";

const MAX_VERSIONS = 1000;
const MAX_VERSION_BYTES = 256 * 1024;
const MAX_REMEMBERED = 600;
const GIT_TIMEOUT_MS = 10_000;
const SEARCH_TIMEOUT_MS = 20_000;
/** With HEAD's latest places, because a commit may be left only in the reflog. Git stops at the first that is missing. */
const TIPS = ["rev-parse", "--all", "HEAD", ...Array.from({ length: 8 }, (_, back) => `HEAD@{${back + 1}}`)];
/** A repository may be a job's work. None of these commands runs a program that its settings name. */
const CHANGES = [
  ...[
    "log",
    "--all",
    "--reflog",
    "--stdin",
    "--ignore-missing",
    "--format=",
    "--raw",
    "--root",
    "--no-abbrev",
    "--no-relative",
  ],
  ...[
    "--no-renames",
    "--diff-merges=first-parent",
    "--no-show-signature",
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
  ],
];

interface Search {
  top: string;
  isWanted(name: string): boolean;
  /** Changes when `isWanted` does. */
  rules: string;
  /** A search that began less than this long ago will do. With infinity, what is known already must do. */
  maxAgeMs: number;
}

interface Known {
  rules: string;
  /** The commits whose history has been searched. */
  tips: string[];
  /** Each version's id and its file's name, the newest first. */
  versions: [id: string, name: string][];
}

export interface Version {
  name: string;
  text: string;
}

export class HiddenHistory {
  readonly #folder: string;
  readonly #texts = new Map<string, { ids: string; versions: Version[] }>();
  readonly #searchedAt = new Map<string, number>();

  constructor(folder: string) {
    this.#folder = folder;
  }

  async versionsIn(search: Search): Promise<Version[]> {
    const { top, rules, maxAgeMs } = search;
    const file = join(this.#folder, `${createHash("sha256").update(top).digest("hex").slice(0, 32)}.json`);
    const stored: Known | undefined = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
    const before = stored?.rules === rules ? stored : { rules, tips: [], versions: [] };
    const began = performance.now();
    const isDue = began - (this.#searchedAt.get(top + rules) ?? Number.NEGATIVE_INFINITY) > maxAgeMs;
    const known = isDue ? await searchNewCommits(search, before) : before;
    if (this.#searchedAt.size >= MAX_REMEMBERED) this.#searchedAt.clear();
    if (isDue) this.#searchedAt.set(top + rules, began);
    if (known !== before) this.#store(file, known);

    const ids = known.versions.map(([id]) => `${id}\n`).join("");
    const remembered = this.#texts.get(top);
    if (!ids || remembered?.ids === ids) return ids && remembered ? remembered.versions : [];
    const versions = await readVersions(top, known, ids);
    if (this.#texts.size >= MAX_REMEMBERED) this.#texts.clear();
    this.#texts.set(top, { ids, versions });
    return versions;
  }

  #store(file: string, known: Known): void {
    try {
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      writePrivateFile(file, JSON.stringify(known));
    } catch (error) {
      log.warn(`Can't record the hidden files of a history, so it will be searched again: ${messageOf(error)}.`);
    }
  }
}

async function searchNewCommits({ top, isWanted }: Search, known: Known): Promise<Known> {
  const tips = [...new Set((await buffer(git(top, TIPS))).toString().match(/^[\da-f]{40,}$/gm))];
  if (tips.join() === known.tips.join()) return known;
  const input = known.tips.map((tip) => `^${tip}\n`).join("");
  const versions = new Map<string, string>();
  const isWantedName = new Map<string, boolean>();
  const changes = git(top, CHANGES, input, SEARCH_TIMEOUT_MS);
  for await (const line of createInterface({ input: changes })) {
    const [, old = "", added = "", name = ""] = /^:\d+ \d+ (\w+) (\w+) \w+\t"?(.*?)"?$/.exec(line) ?? [];
    if (!isWantedName.has(name)) isWantedName.set(name, name !== "" && isWanted(name));
    if (!isWantedName.get(name) || versions.size >= MAX_VERSIONS) continue;
    for (const id of [added, old]) if (/[^0]/.test(id)) versions.set(id, name);
  }
  return { rules: known.rules, tips, versions: [...new Map([...versions, ...known.versions])].slice(0, MAX_VERSIONS) };
}

async function readVersions(top: string, { versions }: Known, ids: string): Promise<Version[]> {
  const names = new Map(versions);
  const listed = (await buffer(git(top, ["cat-file", "--batch-check"], ids))).toString();
  const small = [...listed.matchAll(/^(\w+) blob (\d+)$/gm)].filter(([, , size]) => Number(size) <= MAX_VERSION_BYTES);
  const contents = await buffer(git(top, ["cat-file", "--batch"], small.map(([, id]) => `${id}\n`).join("")));
  let at = 0;
  return small.map(([heading, id = "", size]) => {
    const start = at + heading.length + 1;
    at = start + Number(size) + 1;
    return { name: names.get(id) ?? "", text: decoded(contents.subarray(start, at - 1)) };
  });
}

/** Gives what git prints. That is nothing if git is missing or can't read the repository, and then no job can either. */
function git(cwd: string, args: string[], input = "", timeout = GIT_TIMEOUT_MS) {
  // With no protocol allowed, a partial clone fetches nothing.
  const env = { ...inheritedEnvironment(), PATH: programPath(), GIT_ALLOW_PROTOCOL: "none" };
  const settings = ["core.quotePath=false", "core.fsmonitor=false"].flatMap((each) => ["-c", each]);
  const child = spawn("git", [...settings, ...args], { cwd, env, timeout, stdio: ["pipe", "pipe", "ignore"] });
  child.on("error", () => child.stdout.push(null));
  child.stdin.on("error", () => {}).end(input);
  return child.stdout;
}
