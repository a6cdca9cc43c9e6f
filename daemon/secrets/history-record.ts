/**
 * What is known of one history: the commits and object files that have been searched, and the ids of the hidden files'
 * versions. It never holds their content. On disk it is one line of JSON for each step, so a search resumes where it
 * stopped.
 */
import { appendFileSync, existsSync, readFileSync, utimesSync } from "node:fs";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";

/** How much of a commit's id is kept. That is 64 bits, enough to tell a million commits apart. */
const KEPT_DIGITS = 16;

interface Step {
  /** Each as its id and its name. */
  versions?: [string, string][];
  /** The versions that turned out to hold no values. */
  empty?: string[];
  /** The beginnings of their ids, joined. */
  commits?: string;
  files?: string[];
}

export const joinedCommits = (ids: string[]) => ids.map((id) => id.slice(0, KEPT_DIGITS)).join("");

export class HistoryRecord {
  /** Names by id. */
  readonly versions = new Map<string, string>();
  readonly empty = new Set<string>();
  readonly files = new Set<string>();
  readonly #commits: string[] = [];
  /** Undefined once a step couldn't be stored. Storing later steps would make the record look complete without it. */
  #file: string | undefined;
  /** Undefined once the record is kept on disk. */
  #unstored: Step[] | undefined = [];

  constructor(file: string) {
    this.#file = file;
    if (!existsSync(file)) return;
    this.#unstored = undefined;
    for (const line of readFileSync(file, "utf8").split("\n")) {
      try {
        this.#apply(JSON.parse(line));
      } catch {
        // A crash cut this line short, so its step is done again.
      }
    }
    utimesSync(file, new Date(), new Date());
  }

  get searchedCount(): number {
    return this.#commits.reduce((total, { length }) => total + length, 0) / KEPT_DIGITS;
  }

  unsearchedOf(commits: string[]): string[] {
    const searched = new Set<string>();
    for (const joined of this.#commits)
      for (let at = 0; at < joined.length; at += KEPT_DIGITS) searched.add(joined.slice(at, at + KEPT_DIGITS));
    return commits.filter((id) => !searched.has(id.slice(0, KEPT_DIGITS)));
  }

  keepOnDisk(): void {
    const steps = this.#unstored ?? [];
    this.#unstored = undefined;
    for (const step of steps) this.#store(step);
  }

  add(step: Step): void {
    this.#apply(step);
    if (this.#unstored) this.#unstored.push(step);
    else this.#store(step);
  }

  #apply({ versions = [], empty = [], commits, files = [] }: Step): void {
    for (const [id, name] of versions) this.versions.set(id, name);
    for (const id of empty) this.empty.add(id);
    for (const name of files) this.files.add(name);
    if (commits) this.#commits.push(commits);
  }

  #store(step: Step): void {
    try {
      if (this.#file) appendFileSync(this.#file, `\n${JSON.stringify(step)}`, { mode: 0o600 });
    } catch (error) {
      this.#file = undefined;
      log.warn(`Can't record the hidden files of a history, so it will be searched again: ${messageOf(error)}.`);
    }
  }
}
