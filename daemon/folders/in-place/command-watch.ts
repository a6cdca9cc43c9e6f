/**
 * Watches the owner's folder while a task's commands run, and copies aside each version of a changed file. A file that
 * the owner saves then survives being overwritten by a command, and isn't mistaken for the command's own write.
 */
import { setTimeout as sleep } from "node:timers/promises";
import type { InPlaceBounds } from "../../policy/in-place-bounds.ts";
import type { Name } from "../file-names.ts";
import type { IsHidden } from "../hidden.ts";
import { attribute, PROMPT_MS } from "./authors.ts";
import { targetTest } from "./command-targets.ts";
import { type Difference, differencesAt, differencesIn } from "./differences.ts";
import { changedAtIn, type FileRecord, type History, stampOf, withCopy } from "./history.ts";
import { keepVersion } from "./versions.ts";
import { foldersAbove } from "./walk.ts";

/** How often the files that a command names are polled at first. A version counts once it is this old. */
const NAMED_EVERY_MS = 10;
const FOLDER_EVERY_MS = 200;
/** The pause after a scan lasts at least this many times as long as the scan did. */
const PAUSE_FACTOR = 10;
/**
 * Limits on copies, reset whenever a job starts or ends. Most new files are build output, so only a few small ones are
 * copied.
 */
const LIMITS = {
  saved: { files: 2000, fileBytes: 64 * 2 ** 20 },
  added: { files: 200, fileBytes: 2 ** 20 },
};
/** The most that one scan copies. */
const MAX_BYTES = 256 * 2 ** 20;

export interface Watched {
  own: string;
  bounds: InPlaceBounds;
  history: History;
  isHidden: IsHidden;
}

interface Seen {
  known: FileRecord;
  /** How many versions the file has had since the one in `known`. */
  count: number;
  latest: string;
  copied: string[] | undefined;
}

/** What has been seen of each file, and is not yet in the history. */
export type SeenVersions = Map<Name, Seen>;

export class CommandWatch {
  readonly #watched: Watched;
  readonly #seen: SeenVersions;
  readonly #room = { saved: LIMITS.saved.files, added: LIMITS.added.files };
  readonly #stop = new AbortController();
  #ended: Promise<unknown> = Promise.resolve();

  constructor(watched: Watched, seen: SeenVersions = new Map()) {
    this.#watched = watched;
    this.#seen = seen;
  }

  start(onError: (error: unknown) => void): void {
    const { bounds, history, isHidden } = this.#watched;
    const named = [
      ...new Set(history.running.flatMap(({ writes, mayWrite = [], removes }) => [...writes, ...mayWrite, ...removes])),
    ].filter((name) => !`${name}/`.startsWith("../"));
    const until = Math.max(...history.running.map(({ startedAt }) => startedAt + PROMPT_MS));
    const lookAtNamed = async () => named.flatMap((name) => differencesAt(name, bounds, history, isHidden));
    const looks = [
      this.#repeat(lookAtNamed, NAMED_EVERY_MS, named.length > 0 ? until : 0),
      this.#repeat(() => differencesIn(bounds, history, isHidden), FOLDER_EVERY_MS, Number.POSITIVE_INFINITY),
    ];
    this.#ended = Promise.all(looks.map((look) => look.catch(onError)));
  }

  async stop(): Promise<SeenVersions> {
    this.#stop.abort();
    await this.#ended;
    return this.#seen;
  }

  /**
   * Returns the new records of files that changed while the commands ran. `isWhole` means that the whole folder was
   * scanned.
   */
  async settle(differences: Difference[], isWhole: boolean): Promise<[Name, FileRecord][]> {
    const { bounds, history } = this.#watched;
    const byLatestChange = differences.map((each) => ({ ...each, known: { ...each.known, by: undefined } }));
    const latest = new Map(attribute(bounds.top, byLatestChange, history.running));
    const records = new Map(attribute(bounds.top, differences, history.running));
    const isContested = this.#contestTest();
    const unsure = differences.filter((each) => latest.get(each.name)?.by !== "task" || isContested(each));
    await this.#note(unsure);
    if (isWhole) for (const removed of this.#removedNewFiles(records)) records.set(...removed);
    const unsureNames = new Set(unsure.map(({ name }) => name));
    for (const [name, record] of records) {
      record.copied = this.#seen.get(name)?.copied ?? record.copied;
      if (unsureNames.has(name)) record.by = "unsure";
      this.#seen.delete(name);
    }
    if (isWhole) this.#seen.clear();
    return [...records];
  }

  /** Tests for a second writer: a file has had one if it changed more often than the commands name it. */
  #contestTest(): (difference: Difference) => boolean {
    const namings = this.#watched.history.running.flatMap(({ writes, startedAt }) =>
      writes.map((target) => ({ startedAt, matches: targetTest([target]) })),
    );
    return ({ name, stats, known }) => {
      if (stats?.isDirectory()) return false;
      const seen = this.#seen.get(name);
      const versions = (seen?.count ?? 0) + Number(stats !== undefined && stampOf(stats) !== seen?.latest);
      const all = namings.filter(({ matches }) => matches(name));
      // A command whose write is already in the history doesn't count again.
      const due = all.filter(({ startedAt }) => !known.by || startedAt >= changedAtIn(known.stamp));
      return versions > (all.length === 0 && stats ? 1 : due.length);
    };
  }

  /** A file that appeared and vanished is taken for a command's temporary file, unless the commands only removed it. */
  #removedNewFiles(present: Map<Name, FileRecord>): [Name, FileRecord][] {
    const { running } = this.#watched.history;
    const isWritten = targetTest(running.flatMap(({ writes, mayWrite = [] }) => [...writes, ...mayWrite]));
    const isNamed = targetTest(running.flatMap(({ removes }) => removes));
    const isRemoved = (name: Name) =>
      running.some(({ sweeps }) => sweeps) || [...foldersAbove(name), name].some(isNamed);
    return [...this.#seen]
      .filter(([name, { known, copied }]) => copied && known.mode === 0 && !present.has(name))
      .filter(([name]) => isRemoved(name) && ![...foldersAbove(name), name].some(isWritten))
      .map(([name, { known }]) => [name, { ...known, by: "unsure" }]);
  }

  async #repeat(look: () => Promise<Difference[]>, everyMs: number, until: number): Promise<void> {
    const { signal } = this.#stop;
    for (let pause = everyMs; Date.now() < until; ) {
      if (!(await sleep(pause, true, { signal }).catch(() => false))) return;
      const began = performance.now();
      const differences = await look();
      pause = Math.max(everyMs, PAUSE_FACTOR * (performance.now() - began));
      // A file that is empty, or that has only just changed, is in the middle of being written.
      const settledAt = Date.now() - NAMED_EVERY_MS;
      await this.#note(differences.filter(({ stats }) => stats && stats.size > 0 && stats.ctimeMs <= settledAt));
    }
  }

  async #note(differences: Difference[]): Promise<void> {
    const { own, bounds } = this.#watched;
    let bytes = 0;
    for (const { name, stats, known } of differences) {
      // The other polling loop may have seen a newer version meanwhile.
      const seen = this.#seen.get(name) ?? { known, count: 0, latest: "", copied: known.copied };
      if (!stats?.isFile() || known.kind || stats.ctimeMs < changedAtIn(seen.latest)) continue;
      const [kind, stamp] = [known.saved ? "saved" : "added", stampOf(stats)] as const;
      if (seen.latest === stamp || (seen.count === 0 && this.#room[kind]-- <= 0)) continue;
      this.#seen.set(name, Object.assign(seen, { count: seen.count + 1, latest: stamp }));
      if (stats.size > LIMITS[kind].fileBytes || bytes + stats.size > MAX_BYTES) continue;
      bytes += stats.size;
      if (await keepVersion(own, bounds.top, name, "unsure")) seen.copied = withCopy(seen.copied, stamp);
    }
  }
}
