/**
 * Watches for autorun files while a command runs. New ones that the command made are held for review. Other changes are
 * only reported.
 */
import { lstatSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { log } from "../../common/log.ts";
import { codeOf, messageOf } from "../../common/problem.ts";
import { recordAutorun } from "../policy/autorun-record.ts";
import { isApproved } from "../policy/held-files.ts";
import { onDisk } from "../policy/raw-path.ts";
import { contains, isFolder } from "../policy/real-path.ts";
import type { Author } from "./autorun-author.ts";
import { AutorunEvents } from "./autorun-events.ts";
import { isRefusedOnMac, mainFolders } from "./autorun-folders.ts";
import { hold, pathsToHold } from "./autorun-hold.ts";
import { changedNote, heldNote, unsearchedNote } from "./autorun-notes.ts";
import { whileOpened } from "./closed-folders.ts";
import { isUnlisted } from "./view/autorun-view.ts";
import { ruleAt } from "./view/view.ts";
import { type WatchedJob, WatchRecord } from "./watch-record.ts";

const MAX_REMEMBERED = 1000;
/** A command that ends sooner than this is checked only once, at its end. */
const START_AFTER_MS = 25;
/** A delay that lets the kernel's counters catch up with the job, and lets the command finish with the file. */
const JUDGE_AFTER_MS = 60;
/**
 * Folders are held later than files. A command can keep writing an open file that has been held, but can't create its
 * next file in a held folder.
 */
const FOLDER_SETTLE_MS = 400;
const MIN_PAUSE_MS = 500;
/** The pause between two searches is this many times as long as one takes. */
const PAUSE_FACTOR = 20;

type Stamps = Map<string, string>;

interface Means {
  /** Searches the workspaces. Unless `afresh`, it may use a search that began after the job's end. */
  stampsNow(afresh: boolean): Promise<Stamps>;
  authorOf(path: string): Author;
  /** Makes a path read-only to the running job. */
  protect?: ((path: string) => void) | undefined;
}

export class AutorunWatch {
  readonly #job: WatchedJob;
  readonly #means: Means;
  readonly #events: AutorunEvents;
  readonly #record = new WatchRecord();
  readonly #ended = new AbortController();
  /** Maps the current path of each held file to its original path. */
  readonly #held = new Map<string, string>();
  /** When each file that the job may have made was first found. */
  readonly #suspects = new Map<string, number>();
  /** What the last search found. */
  #searched: Stamps | undefined;
  #main: string[] | undefined;
  #starting: NodeJS.Timeout | undefined;
  #judging: NodeJS.Timeout | undefined;

  constructor(job: WatchedJob, means: Means) {
    this.#job = job;
    this.#means = means;
    this.#events = new AutorunEvents(job.startedAt, () => this.#judgeSoon());
  }

  /** Call before the command starts, because the keeper may be killed at any moment after that. */
  start(): void {
    const { autorun, guards } = this.#job.view;
    if (!autorun && guards.length === 0) return;
    this.#record.save(this.#job);
    this.#starting = setTimeout(() => {
      if (this.#ended.signal.aborted) return;
      for (const folder of this.#mainFolders()) this.#events.watch(folder);
      if (autorun) void this.#searchOften();
    }, START_AFTER_MS).unref();
  }

  /** Checks one last time, and returns the notes for the job's result. Never rejects. */
  async finish(): Promise<string[]> {
    const { view, own } = this.#job;
    const notes: string[] = [];
    try {
      this.#ended.abort();
      clearTimeout(this.#judging);
      const { left = [], unsearched = [] } = view.autorun ? await this.#lastLook() : {};
      if (left.length > 0) notes.push(changedNote(left));
      if (unsearched.length > 0) notes.push(unsearchedNote(unsearched));
      for (const note of notes) log.warn(note);
      if (own) recordAutorun(own, left);
    } catch (error) {
      notes.push(`Sandbox: new hooks and tools' settings couldn't be listed after this job (${messageOf(error)}).`);
    }
    clearTimeout(this.#starting);
    this.#events.close();
    this.#record.remove();
    return this.#held.size > 0 ? [heldNote([...this.#held]), ...notes] : notes;
  }

  /**
   * `left` lists the changed files that were not held. `opened` lists the unreadable folders that have been made
   * readable for this check.
   */
  async #lastLook(opened: string[] = []): Promise<{ left: string[]; unsearched: string[] }> {
    const stamps = new Map([...this.#events.stamps(), ...(await this.#means.stampsNow(opened.length > 0))]);
    const all = this.#changedIn(stamps);
    const unsearched = all.filter((path) => isUnlisted(stamps.get(path)));
    const closed = unsearched.filter((path) => !opened.includes(path));
    const inside = await whileOpened(closed, opened.length, () => this.#lastLook([...opened, ...closed]));
    if (inside) return inside;
    const changed = all.filter((path) => !isUnlisted(stamps.get(path)));
    const taken = this.#jobsAmong(changed, stamps).filter((path) => this.#hold(path));
    const gone = [...taken, ...[...this.#held.keys()].map((path) => dirname(path))];
    return { left: changed.filter((path) => !gone.some((folder) => contains(folder, path))), unsearched };
  }

  async #searchOften(): Promise<void> {
    const { signal } = this.#ended;
    let pauseMs = MIN_PAUSE_MS;
    while (!signal.aborted) {
      try {
        await sleep(pauseMs, undefined, { signal, ref: false });
        const began = performance.now();
        const stamps = await this.#means.stampsNow(true);
        if (signal.aborted) return;
        pauseMs = Math.max(MIN_PAUSE_MS, PAUSE_FACTOR * (performance.now() - began));
        this.#searched = stamps;
        if (this.#changedIn(stamps).length > 0) this.#judgeSoon();
      } catch {
        // Either the job has ended, or the next search will try again. Only the final search reports a failure.
      }
    }
  }

  #judgeSoon(): void {
    if (this.#ended.signal.aborted) return;
    this.#judging ??= setTimeout(() => {
      this.#judging = undefined;
      try {
        this.#judge(new Map([...this.#events.stamps(), ...(this.#searched ?? this.#job.view.autorun?.stamps ?? [])]));
      } catch {
        // The next search tries again.
      }
    }, JUDGE_AFTER_MS).unref();
  }

  #judge(stamps: Stamps): void {
    const { owners } = this.#job;
    for (const path of owners) if (!lstatSync(onDisk(path), { throwIfNoEntry: false })) owners.delete(path);
    const changed = this.#changedIn(stamps).filter((path) => !isUnlisted(stamps.get(path)));
    const now = performance.now();
    if (this.#suspects.size >= MAX_REMEMBERED) this.#suspects.clear();
    for (const path of this.#jobsAmong(changed, stamps)) {
      const foundAt = this.#suspects.get(path) ?? now;
      this.#suspects.set(path, foundAt);
      if (now - foundAt < (isFolder(path) ? FOLDER_SETTLE_MS : 0)) this.#judgeSoon();
      else if (this.#hold(path)) this.#suspects.delete(path);
    }
  }

  /**
   * Returns the changed paths that the job may have made. A path judged to be the owner's stays the owner's for as long
   * as it exists.
   */
  #jobsAmong(changed: string[], stamps: Stamps): string[] {
    const { view, startedAt, owners } = this.#job;
    const known = owners.size;
    const jobs = pathsToHold(view, changed, stamps, startedAt).filter((path) => {
      const author = this.#isSurelyOwners(path) ? "owner" : this.#means.authorOf(path);
      if (author === "owner" && !owners.has(path)) {
        owners.add(path);
        this.#means.protect?.(path);
      }
      return author === "job";
    });
    if (owners.size > known && !this.#ended.signal.aborted) this.#record.save(this.#job);
    return jobs;
  }

  #isSurelyOwners(path: string): boolean {
    const { view, owners, state } = this.#job;
    if (owners.has(path) || isApproved(state, path)) return true;
    return process.platform === "darwin" && isRefusedOnMac(path, this.#mainFolders(), view.autorun?.missing ?? []);
  }

  #mainFolders(): string[] {
    this.#main ??= mainFolders(this.#job.view, this.#job.cwd);
    return this.#main;
  }

  #changedIn(stamps: Stamps): string[] {
    const { rules, autorun } = this.#job.view;
    // Protected files count too, because a file loses its read-only mount for a moment when the owner replaces it.
    const wasInReach = (path: string) => {
      const rule = ruleAt(rules, path);
      return rule?.access === "write" || ["autorun", "runs-outside", "secret"].includes(rule?.why ?? "");
    };
    return [...stamps]
      .flatMap(([path, stamp]) => (autorun?.stamps.get(path) !== stamp && wasInReach(path) ? path : []))
      .sort();
  }

  /** Returns false if the file is still in place. */
  #hold(path: string): boolean {
    try {
      const held = hold(path);
      this.#means.protect?.(dirname(held));
      if (this.#held.size < MAX_REMEMBERED) this.#held.set(held, path);
      log.warn(heldNote([[held, path]]));
      if (this.#job.own) recordAutorun(this.#job.own, [held]);
      return true;
    } catch (error) {
      // ENOENT means that its folder was removed or moved, or that another job's watch has already held it.
      return codeOf(error) === "ENOENT";
    }
  }
}
