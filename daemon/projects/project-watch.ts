import { execFile } from "node:child_process";
import { EventEmitter } from "node:events";
import { type FSWatcher, stat, watch } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { LivePolicy } from "../policy/live-policy.ts";
import { bundlePath } from "../processes/own-program.ts";
import type { Order } from "./main.ts";
import type { Found } from "./search.ts";

/** A `git clone` makes its folder and `.git` within this time. */
const SETTLE_MS = 300;
/**
 * The pause after a search is this multiple of its duration. It doubles while back-to-back searches find nothing new.
 */
const REST_FACTOR = 5;
const LONGEST_REST_MS = 60_000;
const STALE_MS = 10 * 60_000;
const SEARCH_LIMITS = { timeout: 60_000, maxBuffer: 32 * 2 ** 20, windowsHide: true };

/** Keeps the list of the machine's projects. Searches run in another process, and only when something triggers one. */
export class ProjectWatch extends EventEmitter<{ change: [] }> {
  /** Undefined until a search under the present policy has ended. */
  projects: Found["projects"] | undefined;
  readonly #policy: LivePolicy;
  readonly #home: string;
  #watchers: FSWatcher[] = [];
  #watched = new Set<string>();
  #timer: NodeJS.Timeout | undefined;
  #isSearching = false;
  #isDue = false;
  #searchedAt = 0;
  #restMs = 0;

  constructor(policy: LivePolicy, home: string) {
    super();
    this.#policy = policy;
    this.#home = home;
    policy.on("change", () => {
      [this.projects, this.#restMs] = [undefined, 0];
      clearTimeout(this.#timer);
      this.#timer = undefined;
      this.#searchSoon();
    });
    this.#searchSoon();
  }

  /** Watchers don't report which projects are in use, or new ones in unwatched folders. So an old list is refreshed. */
  refreshIfStale(): void {
    if (!this.#isSearching && Date.now() - this.#searchedAt > STALE_MS) this.#searchSoon();
  }

  #searchSoon(): void {
    this.#isDue = true;
    if (this.#isSearching) return;
    const rest = Math.min(this.#searchedAt + this.#restMs - Date.now(), LONGEST_REST_MS);
    this.#timer ??= setTimeout(() => this.#search(), Math.max(SETTLE_MS, rest)).unref();
  }

  #search(): void {
    const policy = this.#policy.current();
    [this.#timer, this.#isDue] = [undefined, false];
    // With a broken policy, it is unknown what is hidden. Fixing the policy triggers a new search.
    if (policy.problem) return;
    const order: Order = {
      workspaces: policy.workspaces,
      hidden: policy.hidden,
      profile: policy.profile,
      home: this.#home,
    };
    const began = Date.now();
    const followsOn = began - this.#searchedAt < 2 * this.#restMs;
    const end = (error: unknown, output = "") => {
      [this.#isSearching, this.#searchedAt] = [false, Date.now()];
      if (error) log.warn(`Can't search the workspaces for projects: ${messageOf(error).slice(0, 300)}`);
      else if (policy === this.#policy.current()) this.#take(JSON.parse(output), began, followsOn);
      if (this.#isDue) this.#searchSoon();
    };
    this.#isSearching = true;
    try {
      const child = execFile(process.execPath, [bundlePath("project-search")], SEARCH_LIMITS, end);
      // If the child exits without reading its input, its exit status says why.
      child.stdin?.on("error", () => {}).end(JSON.stringify(order));
    } catch (error) {
      end(error);
    }
  }

  #take({ projects, watched }: Found, began: number, followsOn: boolean): void {
    const isNews = !isDeepStrictEqual(projects, this.projects);
    const wasInVain = projects.length === this.projects?.length && followsOn;
    this.#restMs = Math.min(
      Math.max((Date.now() - began) * REST_FACTOR, wasInVain ? 2 * this.#restMs : 0),
      LONGEST_REST_MS,
    );
    this.projects = projects;
    const paths = new Set([...watched, ...projects.map(({ workspace, folder }) => join(workspace, folder))]);
    // A watcher follows its folder when that is moved or replaced, so all watchers are recreated.
    const earlier = this.#watchers;
    this.#watchers = watched.flatMap((folder) => this.#watch(folder, paths, began));
    this.#watched = new Set(watched);
    for (const watcher of earlier) watcher.close();
    if (isNews) this.emit("change");
  }

  /** Only adding or removing a folder triggers a search. Saving a file doesn't. */
  #watch(folder: string, known: Set<string>, since: number): FSWatcher | [] {
    const onRename = (name: string) => {
      const path = join(folder, name);
      if (name === ".git" || known.has(path)) this.#searchSoon();
      else if (!name.startsWith(".")) stat(path, (_, stats) => stats?.isDirectory() && this.#searchSoon());
    };
    try {
      const watcher = watch(
        folder,
        { persistent: false },
        (event, name) => event === "rename" && name && onRename(name),
      );
      // It may have changed between the search and the start of the watch.
      if (!this.#watched.has(folder))
        stat(
          folder,
          (_, stats) => stats && stats.ctimeMs >= since && stats.ctimeMs <= Date.now() && this.#searchSoon(),
        );
      return watcher.on("error", () => watcher.close());
    } catch {
      // The folder is gone, or the system is out of watches. A stale list is refreshed when the machine is next used.
      return [];
    }
  }
}
