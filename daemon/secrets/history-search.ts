/** Searches a repository's commits for the versions of hidden files. It can stop at any commit, and go on from there. */
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { textOf } from "../policy/small-file.ts";
import { askGit, type GitPlace, startGit } from "./history-git.ts";

const MAX_VERSIONS = 200_000;
const SAVE_EVERY_MS = 2000;
const ID = /^[\da-f]{40,}$/gm;
/** With HEAD's latest places, because a commit may be left only in the reflog. Git stops at the first that is missing. */
const TIPS = [
  ...["rev-parse", "--git-path", "shallow", "--git-path", "FETCH_HEAD", "--all", "HEAD"],
  ...Array.from({ length: 8 }, (_, back) => `HEAD@{${back + 1}}`),
];
const FROM_INPUT = ["--ignore-missing", "--stdin"];
const CHANGES = [
  ...["log", ...FROM_INPUT, "--format=%H", "--raw", "-c", "--root", "--no-abbrev", "--no-relative", "--no-renames"],
  ...["--no-show-signature", "--no-ext-diff", "--no-textconv", "--no-color"],
];
const CHANGE = /^:+(?:\d{6} )+((?:[\da-f]{40,} )+)\w+\t"?(.*?)"?$/;

export interface Version {
  name: string;
  /** Known once it has been read. */
  hasNoValues?: boolean;
}

/** A search that has begun. Its commits come in the same order each time. */
interface Round {
  tips: string[];
  /** The tips, and every commit in a reflog. */
  from: string[];
  /** How many commits have been searched, and the next one. */
  searched: number;
  next?: string | undefined;
}

export interface Known {
  /** Where a shallow history ends. */
  boundary: string;
  /** The commits whose history has been searched. */
  tips: string[];
  round?: Round | undefined;
  /** By id. */
  versions: Record<string, Version>;
}

interface Searching {
  place: GitPlace;
  /** Limits the search to what the last fetch into another git folder brought beyond these commits. */
  fetch?: { gitFolder: string; beyond: string[] } | undefined;
  isWanted(name: string): boolean;
  known: Known;
  save(): void;
}

/** Brings `known` up to the repository as it is now. It rejects with the cause if it can't. */
export async function searchHistory(searching: Searching): Promise<void> {
  const { place, fetch, known } = searching;
  const top = place.cwd;
  if (known.round && !existsSync(top)) throw new Error("it has moved, and its search was unfinished");
  await finishRound(searching);
  if (fetch) {
    const tips = fetchedIn(textOf(join(fetch.gitFolder, "FETCH_HEAD")));
    if (tips.length === 0 || tips.join() === known.tips.join()) return;
    known.round = { tips, from: [...tips, ...fetch.beyond.map((tip) => `^${tip}`)], searched: 0 };
    return finishRound(searching);
  }
  const printed = (await askGit(place, TIPS)).toString();
  const [boundary = "", fetched = ""] = printed.split("\n", 2).map((path) => textOf(resolve(top, path)));
  // A fetch need not leave a ref.
  const tips = [...new Set([...(printed.match(ID) ?? []), ...fetchedIn(fetched)])];
  if (tips.length === 0) return;
  // Deepening a shallow history adds commits behind the same tips.
  if (boundary !== known.boundary) Object.assign(known, { boundary, tips: [] });
  if (tips.join() === known.tips.join()) return;
  const logged = await askGit(place, ["rev-list", "--no-walk=unsorted", "--ignore-missing", "--reflog"]);
  known.round = { tips, from: [...new Set([...tips, ...(logged.toString().match(ID) ?? [])])], searched: 0 };
  await finishRound(searching);
}

const fetchedIn = (fetchHead: string): string[] => fetchHead.match(/^[\da-f]{40,}(?=\t)/gm) ?? [];

async function finishRound(searching: Searching): Promise<void> {
  const { known, save } = searching;
  const { round } = known;
  if (!round) return;
  const [input, add] = [[...round.from, ...known.tips.map((tip) => `^${tip}`)], adderFor(searching)];
  try {
    let outcome = await searchCommits(searching, round, input, add);
    if (outcome === "reordered") {
      Object.assign(round, { searched: 0, next: undefined });
      outcome = await searchCommits(searching, round, input, add);
    }
    if (outcome === "incomplete") await searchObjects(searching.place, input, add);
    Object.assign(known, { tips: round.tips, round: undefined });
  } finally {
    save();
  }
}

type Add = (id: string, name: string) => void;

function adderFor({ known: { versions }, isWanted }: Searching): Add {
  const wantedNames = new Map<string, boolean>();
  let count = Object.keys(versions).length;
  return (id, name) => {
    if (!wantedNames.has(name)) wantedNames.set(name, name !== "" && isWanted(name));
    if (!wantedNames.get(name) || versions[id] || !/[^0]/.test(id)) return;
    if (++count > MAX_VERSIONS) throw new Error(`it has over ${MAX_VERSIONS.toLocaleString("en")} versions of them`);
    versions[id] = { name };
  };
}

/** "reordered": a garbage collection has removed commits since the round began. */
async function searchCommits({ place, save }: Searching, round: Round, input: string[], add: Add) {
  const git = startGit(place, [...CHANGES, `--skip=${round.searched}`], input);
  let [isFirst, savedAt] = [true, performance.now()];
  try {
    for await (const line of createInterface({ input: git.output })) {
      const [, ids = "", name = ""] = CHANGE.exec(line) ?? [];
      if (ids) for (const id of ids.trimEnd().split(" ")) add(id, name);
      if (!/^[\da-f]{40,}$/.test(line)) continue;
      if (isFirst && round.next && round.next !== line) return "reordered";
      Object.assign(round, { searched: round.searched + (isFirst ? 0 : 1), next: line });
      isFirst = false;
      if (performance.now() - savedAt < SAVE_EVERY_MS) continue;
      save();
      savedAt = performance.now();
    }
    if (!(await git.succeeded)) return "incomplete";
    return isFirst && round.next ? "reordered" : "done";
  } finally {
    git.stop();
  }
}

/** `git log` stops at a missing tree, as in a partial clone. This lists what is there, each file under one of its names. */
async function searchObjects(place: GitPlace, input: string[], add: Add): Promise<void> {
  const git = startGit(place, ["rev-list", "--objects", "--missing=allow-any", ...FROM_INPUT], input);
  try {
    for await (const line of createInterface({ input: git.output })) {
      const [, id = "", name = ""] = /^(\w+) (.*)/.exec(line) ?? [];
      add(id, name);
    }
    await git.succeeded;
  } finally {
    git.stop();
  }
}
