/**
 * The values in the committed versions of a repository's hidden files. A search goes on in the background for as long as
 * it takes. On disk it keeps its place and the versions' ids, and never their content.
 */
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { log } from "../../common/log.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { askGit, type GitPlace } from "./history-git.ts";
import { type Known, searchHistory } from "./history-search.ts";
import { readVersions, type ValuesIn } from "./history-values.ts";

const MAX_REMEMBERED = 600;
/** A record of another format is searched again. */
const FORMAT = 2;
const SHA256_LENGTH = 64;

export interface Search {
  top: string;
  isWanted(name: string): boolean;
  /** Changes when `isWanted` does. */
  rules: string;
  valuesIn: ValuesIn;
  /** A clone's own folders of objects. They keep what the repository has lost since. */
  borrowed: string[];
  /** Searches only what a clone with this git folder has fetched. Git runs in `top`, and borrows the clone's objects. */
  fetchedInto?: string | undefined;
  /** A search that began at this time or later will do. Without one, what is known already must do. */
  since: number | undefined;
}

interface History {
  known: Known;
  save(): void;
  /** When the last search that was completed began. */
  searchedAt: number;
  running?: { began: number; done: Promise<void> } | undefined;
  /** By the folders that were borrowed from. */
  readings: Map<string, Reading>;
}

interface Reading {
  /** How many versions were known. */
  count: number;
  isLacking?: boolean;
  pendingSince: number | undefined;
  values: Promise<string[]>;
}

export class HiddenHistory {
  readonly #folder: string;
  readonly #histories = new Map<string, History>();

  constructor(folder: string) {
    this.#folder = folder;
  }

  get isSearching(): boolean {
    return [...this.#histories.values()].some(({ running }) => running);
  }

  /** Rejects with the cause if the values aren't all known. Calls for one repository share their work. */
  async valuesIn(search: Search): Promise<string[]> {
    const history = this.#historyOf(search);
    const { since = Number.NEGATIVE_INFINITY } = search;
    while (history.searchedAt < since) {
      history.running ??= this.#start(history, search);
      await history.running.done;
    }
    return this.#read(history, search);
  }

  searchingSince(search: Search): number | undefined {
    const { running, readings } = this.#historyOf(search);
    return running?.began ?? readings.get(search.borrowed.join("\0"))?.pendingSince;
  }

  /** How many commits an unfinished search has been through. */
  progressOf(search: Search): number {
    return this.#historyOf(search).known.round?.searched ?? 0;
  }

  #start(history: History, search: Search) {
    const { top, borrowed, fetchedInto, isWanted } = search;
    const beyond = this.#historyOf({ ...search, fetchedInto: undefined }).known.tips;
    const fetch = fetchedInto === undefined ? undefined : { gitFolder: fetchedInto, beyond };
    const [began, place] = [performance.now(), { cwd: top, borrowed: fetch && borrowed }];
    const done = searchHistory({ place, fetch, isWanted, known: history.known, save: history.save })
      .then(() => {
        history.searchedAt = began;
      })
      .finally(() => {
        history.running = undefined;
      });
    return { began, done };
  }

  async #read({ known, readings, save }: History, search: Search): Promise<string[]> {
    const [key, count] = [search.borrowed.join("\0"), Object.keys(known.versions).length];
    if (count === 0) return [];
    const earlier = readings.get(key);
    if (earlier?.count === count && !(earlier.isLacking && search.since !== undefined)) return earlier.values;
    const readAll = async () => {
      const countEmpty = () => Object.values(known.versions).filter(({ hasNoValues }) => hasNoValues).length;
      const emptyBefore = countEmpty();
      const found = await readVersions(await this.#placeOf(search, known), known.versions, search.valuesIn);
      reading.isLacking = found.isLacking;
      if (countEmpty() > emptyBefore) save();
      return found.values;
    };
    const reading: Reading = { count, values: readAll(), pendingSince: performance.now() };
    if (readings.size >= MAX_REMEMBERED) readings.clear();
    readings.set(key, reading);
    // A limit that was passed would be passed again.
    void reading.values
      .catch((error) => error instanceof Problem || readings.delete(key))
      .then(() => {
        reading.pendingSince = undefined;
      });
    return reading.values;
  }

  /** Once a clone's original has gone, an empty repository reads the clone's objects. */
  async #placeOf({ top, borrowed }: Search, { versions }: Known): Promise<GitPlace> {
    if (borrowed.length === 0 || existsSync(join(top, ".git"))) return { cwd: top, borrowed };
    const format = Object.keys(versions)[0]?.length === SHA256_LENGTH ? "sha256" : "sha1";
    const cwd = join(this.#folder, `${format}.git`);
    mkdirSync(cwd, { recursive: true, mode: 0o700 });
    await askGit({ cwd }, ["init", "--bare", "--template=", `--object-format=${format}`]);
    return { cwd, borrowed };
  }

  #historyOf({ fetchedInto, rules, ...search }: Search): History {
    const top = fetchedInto ?? search.top;
    const key = JSON.stringify([FORMAT, top, rules]);
    const remembered = this.#histories.get(key);
    if (remembered) return remembered;
    const file = join(this.#folder, `${createHash("sha256").update(top).digest("hex").slice(0, 32)}.json`);
    const stored: { key?: string; known: Known } | undefined = existsSync(file)
      ? JSON.parse(readFileSync(file, "utf8"))
      : undefined;
    const known = stored?.key === key ? stored.known : { boundary: "", tips: [], versions: {} };
    const save = () => this.#store(file, JSON.stringify({ key, known }));
    const history: History = { known, save, searchedAt: Number.NEGATIVE_INFINITY, readings: new Map() };
    if (this.#histories.size >= MAX_REMEMBERED)
      for (const [other, { running }] of this.#histories) if (!running) this.#histories.delete(other);
    this.#histories.set(key, history);
    return history;
  }

  #store(file: string, text: string): void {
    try {
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      writePrivateFile(file, text);
    } catch (error) {
      log.warn(`Can't record the hidden files of a history, so it will be searched again: ${messageOf(error)}.`);
    }
  }
}
