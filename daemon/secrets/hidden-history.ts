/** The values in the committed versions of hidden files, for every history that this keeper's jobs have opened. */
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { messageOf, Problem } from "../../common/problem.ts";
import { HOUR_MS } from "../../common/time.ts";
import { hiddenTest } from "../policy/hidden-names.ts";
import type { Policy } from "../policy/policy.ts";
import { contains } from "../policy/real-path.ts";
import { workspaceRoots } from "../policy/workspace-roots.ts";
import { valuesInContent } from "./hidden-content.ts";
import type { GitPlace } from "./history-git.ts";
import { HistoryRecord } from "./history-record.ts";
import { searchFiles } from "./history-search.ts";
import { HistoryValues } from "./history-values.ts";
import { objectFilesIn, withLinksTo } from "./linked-objects.ts";

const MAX_REMEMBERED = 2000;
const UNUSED_RECORD_MS = 30 * 24 * HOUR_MS;
const SHA256_NAME = /[\da-f]{62}/;

/** One folder of git's objects. Paths are the keeper's. */
export interface ObjectStore {
  /**
   * Stores with the same key share a record. For example, a checkout shares one with the links to its objects that a
   * clone borrows.
   */
  key: string;
  /** The store's own folder, and then those that it borrows from. */
  folders: string[];
  shallow?: string | undefined;
  index?: string | undefined;
  /** The checkout, as its owner knows it. */
  top: string;
}

type Rules = Pick<Policy, "workspaces" | "hidden">;

/** The last check of one folder of objects. */
interface Check {
  began: number;
  /** Changes with the folder's files. */
  stamp: string;
  /** Set if a limit was exceeded. It is remembered, because another search would exceed it again. */
  problem?: Problem;
}

export class History {
  /** When the search that is under way began. */
  busySince: number | undefined;
  readonly #record: HistoryRecord;
  readonly #values: HistoryValues;
  readonly #folder: string;
  readonly #isWanted: (name: string) => boolean;
  readonly #checks = new Map<string, Check>();
  #running: Promise<void> | undefined;
  #lacksTrees = false;

  constructor(folder: string, record: HistoryRecord, isWanted: (name: string) => boolean) {
    this.#folder = folder;
    this.#record = record;
    this.#values = new HistoryValues(record);
    this.#isWanted = isWanted;
  }

  /** The values known so far. The same array is returned until a value is added. */
  get values(): string[] {
    return this.#values.list;
  }

  /** Whether git may fetch more of this history during any command, as in a partial clone. */
  get isPartial(): boolean {
    return this.#lacksTrees || this.#values.unread.length > 0;
  }

  /**
   * Resolves once the values of everything that the store held at the time `since` are known. If they can't be found,
   * it returns the reason.
   */
  async update(store: ObjectStore, since: number): Promise<string | undefined> {
    const [folder = ""] = store.folders;
    try {
      while ((this.#checks.get(folder)?.began ?? Number.NEGATIVE_INFINITY) < since) {
        this.#running ??= this.#check(store, folder).finally(() => {
          [this.#running, this.busySince] = [undefined, undefined];
        });
        await this.#running;
      }
      const problem = this.#checks.get(folder)?.problem;
      if (problem) throw problem;
      return undefined;
    } catch (error) {
      return `The history of ${store.top} can't be searched for hidden files, because ${messageOf(error)}`;
    }
  }

  progressOf({ top }: ObjectStore): string {
    const count = this.#record.searchedCount.toLocaleString("en");
    return `The history of ${top} is still being searched for hidden files (${count} commits so far)`;
  }

  async #check({ folders, shallow, index, top }: ObjectStore, folder: string): Promise<void> {
    const began = performance.now();
    const files = objectFilesIn(folder);
    const check: Check = {
      began,
      stamp: createHash("sha256")
        .update([...folders, ...files].join())
        .digest("hex"),
    };
    const last = this.#checks.get(folder);
    if (last?.stamp === check.stamp || files.length === 0) return void this.#checks.set(folder, { ...last, ...check });
    this.busySince = began;
    const place = { cwd: emptyRepository(this.#folder, files), folders, shallow, index };
    const fresh = files.filter((name) => !this.#record.files.has(name));
    const search = async (place: GitPlace) => {
      const searching = { place, isWanted: this.#isWanted, record: this.#record };
      this.#lacksTrees = fresh.length > 0 && !(await searchFiles(searching, fresh));
      await this.#values.read(place, (name, content) => valuesInContent(join(top, name), content));
    };
    try {
      if (fresh.length > 0 || this.isPartial) await withLinksTo(place, search);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      check.problem = error;
    }
    this.#checks.set(folder, check);
  }
}

export class HiddenHistories {
  readonly #folder: string;
  readonly #histories = new Map<string, History>();

  /** `folder` keeps the records. */
  constructor(folder: string) {
    this.#folder = folder;
  }

  get isSearching(): boolean {
    return [...this.#histories.values()].some(({ busySince }) => busySince !== undefined);
  }

  of({ key, top }: ObjectStore, { workspaces, hidden }: Rules): History {
    const name = createHash("sha256")
      .update(JSON.stringify([key, top, workspaces, hidden]))
      .digest("hex")
      .slice(0, 32);
    const known = this.#histories.get(name);
    if (known) return known;
    if (this.#histories.size === 0) clearUnused(this.#folder);
    if (this.#histories.size >= MAX_REMEMBERED) this.#forgetIdle();
    const roots = workspaceRoots(workspaces).filter(({ real }) => contains(real, top));
    const record = new HistoryRecord(join(this.#folder, `${name}.jsonl`));
    if (roots.some(({ real }) => contains(real, key))) record.keepOnDisk();
    // A repository outside the workspaces may be a clone of any that a pattern names.
    const prefixes = roots.length > 0 ? roots.map(({ real }) => relative(real, top)) : hidden.flatMap(foldersNamedBy);
    const history = new History(this.#folder, record, hiddenNamesUnder([...new Set(prefixes)], hidden));
    this.#histories.set(name, history);
    return history;
  }

  /**
   * Evicts idle histories, starting with those that have no values. A test suite may create thousands of such
   * repositories.
   */
  #forgetIdle(): void {
    const idle = [...this.#histories].filter(([, { busySince }]) => busySince === undefined);
    idle.sort(([, a], [, b]) => Math.sign(a.values.length) - Math.sign(b.values.length));
    for (const [name] of idle.slice(0, MAX_REMEMBERED / 2)) this.#histories.delete(name);
  }
}

/** For "shop/api/payroll" these are "shop/api", "shop" and "". */
function foldersNamedBy(pattern: string): string[] {
  const folder = dirname(pattern.replace(/^!?\/?/, ""));
  return folder === "." || basename(folder) === ""
    ? [""]
    : [...(/[*?]/.test(folder) ? [] : [folder]), ...foldersNamedBy(folder)];
}

/** `prefixes` lead from a workspace to the repository. */
function hiddenNamesUnder(prefixes: string[], hidden: string[]): (name: string) => boolean {
  let isHidden: ReturnType<typeof hiddenTest> | undefined;
  return (name) =>
    prefixes.some((prefix) => {
      const [test, names] = [isHidden ?? hiddenTest(hidden), join(prefix, name).split("/")];
      isHidden = test;
      return names.some((_, at) => test(names.slice(0, at + 1).join("/"), at < names.length - 1, () => true));
    });
}

/** Returns an empty repository whose hash algorithm matches that of the objects. */
function emptyRepository(folder: string, objectFiles: string[]): string {
  const isSha256 = objectFiles.some((name) => SHA256_NAME.test(name));
  const path = join(folder, isSha256 ? "empty-sha256.git" : "empty-sha1.git");
  if (existsSync(join(path, "HEAD"))) return path;
  for (const name of ["objects", "refs"]) mkdirSync(join(path, name), { recursive: true, mode: 0o700 });
  const format = isSha256 ? "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n" : "";
  writeFileSync(join(path, "config"), `[core]\nbare = true\n${format}`);
  writeFileSync(join(path, "HEAD"), "ref: refs/heads/main\n");
  return path;
}

function clearUnused(folder: string): void {
  for (const name of existsSync(folder) ? readdirSync(folder) : []) {
    const usedAt = statSync(join(folder, name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Date.now() - usedAt > UNUSED_RECORD_MS) rmSync(join(folder, name), { recursive: true, force: true });
  }
}
