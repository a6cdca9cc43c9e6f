/**
 * Tracks the git histories whose values are masked for one job: its own folder's, and those that its git commands open.
 * To "cover" a history is to search it and mask the values found.
 */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { writePrivateFile } from "../../../common/atomic-write.ts";
import { log } from "../../../common/log.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import type { Policy } from "../../policy/policy.ts";
import { contains } from "../../policy/real-path.ts";
import { textOf } from "../../policy/small-file.ts";
import type { HiddenHistories, History, ObjectStore } from "../../secrets/hidden-history.ts";
import type { ValueLists } from "../../secrets/hidden-values.ts";
import { type JobSight, ownersStores, storesSeenAt } from "./object-stores.ts";

/** How long git, or the output of a job, waits for a history to be searched. */
const PATIENCE_MS = 20_000;
/** A search this recent is reused. Most jobs run no git, and looking for new commits would slow each of them. */
const FRESH_MS = 60_000;
const MAX_KEPT_FOR_SCOPE = 32;
const MAX_OPENED = 10_000;
const MAX_LATEST = 32;

export interface JobSurroundings extends JobSight {
  policy: Pick<Policy, "workspaces" | "hidden">;
  /** The owner's folder that the job starts in. For a job in a clone, the matching folder in the original checkout. */
  folder: string;
  /** The scope's folder. No job can reach the files directly inside it. */
  scopeFolder: string;
}

interface Covered {
  store: ObjectStore;
  history: History;
}

export class JobHistories {
  readonly #histories: HiddenHistories;
  readonly #around: JobSurroundings;
  readonly #patienceMs: number;
  /** Keyed by each store's first folder. */
  readonly #covered = new Map<string, Covered>();
  /**
   * The paths that git has opened since the last check. The value is true if only harmless commands opened the path.
   */
  #opened = new Map<string, boolean>();
  /** The paths of partial clones, into which a running git may fetch at any time. */
  readonly #partial = new Map<string, boolean>();
  /** The last paths that harmless commands opened. A clone that has just ended is among them. */
  #latest: string[] = [];
  /** The other checkouts that the command names. They are covered before its first output. */
  #named: string[] = [];
  #keptText = "";

  constructor(histories: HiddenHistories, around: JobSurroundings, patienceMs = PATIENCE_MS) {
    this.#histories = histories;
    this.#around = around;
    this.#patienceMs = patienceMs;
  }

  /** The values that are known so far. */
  get values(): ValueLists {
    const histories = new Set([...this.#covered.values()].map(({ history }) => history));
    return [...histories].map(({ values }) => values).filter(({ length }) => length > 0);
  }

  /**
   * Covers the repository where the job starts, because its files and commit messages may hold old values. Waits only
   * during the first part of a long search. Returns whether all values are known.
   */
  async coverOwnFolder(freshMs = FRESH_MS): Promise<boolean> {
    const { view, folder } = this.#around;
    const { repositories = [], clone } = view.sources ?? {};
    const tops = repositories.filter((top) => contains(top, folder) || top === clone?.original);
    const stores = [...tops.flatMap(ownersStores), ...(clone?.path ? storesSeenAt(clone.path, this.#around) : [])];
    // The folder program sees a clone's original, unless that has gone.
    const lost = clone && !clone.path && !existsSync(join(clone.original, ".git")) ? clone.borrowed : [];
    for (const key of lost) stores.push({ key, folders: [key, ...lost], top: clone?.original ?? "" });
    const cause = await this.#coverIfQuick(stores, performance.now() - freshMs);
    await this.#coverKept();
    return !cause;
  }

  /** Called for a git command that is waiting to start. Returns a reason if it must not run. */
  async ask(path: string): Promise<string | undefined> {
    const stores = storesSeenAt(path, this.#around);
    if (stores.length === 0) return `The objects of ${path} can't be found, so they can't be searched for hidden files`;
    const cause = await this.#coverIfQuick(stores, performance.now());
    this.#keep();
    return cause;
  }

  /**
   * Called for a `git clone` that is waiting to exit. Covers all recent paths, because several clones may run at once
   * and the log doesn't say which is which.
   */
  async coverCloned(): Promise<void> {
    const stores = this.#latest.flatMap((path) => storesSeenAt(path, this.#around));
    await this.#coverIfQuick(stores, performance.now());
    this.#keep();
  }

  /**
   * Notes the other checkouts among `paths`. A program may print an old value from another project's build output, or
   * read its history without git.
   */
  named(paths: string[]): void {
    const { view, folder } = this.#around;
    const others = (view.sources?.repositories ?? []).filter((top) => !contains(top, folder));
    this.#named = others.filter((top) => paths.some((path) => path === top || path.startsWith(`${top}/`)));
  }

  opened(path: string, isHarmless: boolean): void {
    if (isHarmless) this.#latest = [...this.#latest.filter((each) => each !== path), path].slice(-MAX_LATEST);
    if (this.#opened.size < MAX_OPENED) this.#opened.set(path, isHarmless && (this.#opened.get(path) ?? true));
  }

  /**
   * Covers the repositories that git has opened so far. If a git command bypassed the gate, this waits for as long as
   * the job runs, and then throws a Problem if a history is still unsearched.
   */
  async catchUp(ended: AbortSignal): Promise<void> {
    const [opened, since] = [new Map([...this.#partial, ...this.#opened]), performance.now()];
    this.#opened = new Map();
    const named = this.#named.splice(0).flatMap((top) => storesSeenAt(top, this.#around));
    await this.#coverIfQuick(named, since - FRESH_MS);
    for (const [path, isHarmless] of opened) {
      const stores = storesSeenAt(path, this.#around);
      const mustWait = !isHarmless || this.#partial.get(path) === false;
      if (mustWait) await this.#require(stores, since, ended);
      else await this.#coverIfQuick(stores, since);
      if (stores.some((store) => this.#add(store).history.isPartial)) this.#partial.set(path, !mustWait);
    }
    if (opened.size > 0) this.#keep();
    await this.#coverKept();
  }

  /**
   * Called when the job has ended. Records the histories that are still unsearched, so that the scope's later jobs wait
   * for them.
   */
  noteOpened(): void {
    const paths = [...this.#opened].flatMap(([path, isHarmless]) => (isHarmless ? [] : path));
    const stores = paths.flatMap((path) => storesSeenAt(path, this.#around));
    this.#keep(stores.filter(({ folders: [folder = ""] }) => !this.#covered.has(folder)));
  }

  async #require(stores: ObjectStore[], since: number, ended: AbortSignal): Promise<void> {
    for (;;) {
      const [isLastTry, until] = [ended.aborted, performance.now() + this.#patienceMs];
      const cause = await this.#cover(stores, since, () => until);
      if (!cause) return;
      const isSlow = stores.some((store) => this.#add(store).history.busySince !== undefined);
      if (!isSlow || isLastTry || ended.aborted) throw new Problem(`${cause}.`);
    }
  }

  /** Waits only during the first part of a long search. */
  #coverIfQuick(stores: ObjectStore[], since: number): Promise<string | undefined> {
    const now = performance.now();
    return this.#cover(stores, since, ({ busySince = now }) => busySince + this.#patienceMs);
  }

  /** Returns a reason if some values are still unknown at the deadline. The searches continue in the background. */
  async #cover(stores: ObjectStore[], since: number, deadlineOf: (history: History) => number) {
    const causes = stores.map((each) => {
      const { store, history } = this.#add(each);
      return within(deadlineOf(history), history.update(store, since), () => history.progressOf(store));
    });
    return (await Promise.all(causes)).find(Boolean);
  }

  #add(store: ObjectStore): Covered {
    const [folder = ""] = store.folders;
    const history = this.#covered.get(folder)?.history ?? this.#histories.of(store, this.#around.policy);
    this.#covered.set(folder, { store, history });
    return { store, history };
  }

  /**
   * The file that lists the scope's object stores that hold hidden values. It is shared, because one job may save an
   * old file that another prints.
   */
  get #keptFile(): string {
    return join(this.#around.scopeFolder, "histories.json");
  }

  async #coverKept(): Promise<void> {
    const text = textOf(this.#keptFile);
    if (text === this.#keptText) return;
    this.#keptText = text;
    const stores: ObjectStore[] = JSON.parse(text || "[]");
    // Any search will do, however old.
    await this.#coverIfQuick(stores, 0);
  }

  #keep(unsearched: ObjectStore[] = []): void {
    const withValues = [...this.#covered.values()].filter(({ history }) => history.values.length > 0);
    const found = [...unsearched, ...withValues.map(({ store }) => store)];
    if (found.length === 0) return;
    const before = textOf(this.#keptFile);
    const folders = new Set(found.map(({ folders: [folder] }) => folder));
    const earlier = (JSON.parse(before || "[]") as ObjectStore[]).filter(
      ({ folders: [folder] }) => !folders.has(folder),
    );
    const text = JSON.stringify([...earlier, ...found].slice(-MAX_KEPT_FOR_SCOPE));
    try {
      if (text !== before) writePrivateFile(this.#keptFile, text);
    } catch (error) {
      log.warn(`Can't record which histories a scope has read: ${messageOf(error)}.`);
    }
  }
}

/** The work goes on past the deadline. */
function within<Result>(deadline: number, work: Promise<Result>, late: () => Result): Promise<Result> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(late()), Math.max(0, deadline - performance.now()));
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
