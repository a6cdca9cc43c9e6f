/** Watches a job's main folders for new autorun files. The kernel reports them long before a search would find them. */
import { type FSWatcher, lstatSync, readdirSync, watch } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isAutorunName, SETTINGS_FOLDERS } from "../policy/autorun-files.ts";
import { trace } from "../policy/trace.ts";
import { stampsOf } from "./view/autorun-view.ts";

const MAX_WATCHED = 300;
const MAX_HEARD = 1000;
/** Listing a larger folder would hold up the keeper. */
const MAX_LISTED_BYTES = 256 * 1024;

export class AutorunEvents {
  readonly #since: number;
  readonly #onChange: () => void;
  readonly #watchers = new Map<string, FSWatcher>();
  readonly #heard = new Set<string>();

  /** Files that haven't changed after the time `since` are ignored. */
  constructor(since: number, onChange: () => void) {
    this.#since = since;
    this.#onChange = onChange;
  }

  watch(folder: string): void {
    if (this.#watchers.size >= MAX_WATCHED) return;
    try {
      const stats = lstatSync(folder);
      if (!stats.isDirectory()) return;
      this.#watchers.get(folder)?.close();
      const watcher = watch(folder, { persistent: false }, (_, name) => name && this.#hear(folder, name));
      this.#watchers.set(
        folder,
        watcher.on("error", () => {}),
      );
      for (const name of stats.size <= MAX_LISTED_BYTES ? readdirSync(folder) : []) this.#hear(folder, name);
    } catch {
      // The folder is gone, or the system has no watches left. The searches still cover it.
    }
  }

  /** Stamps for the reported files, in the same form as a search gives. */
  stamps(): Map<string, string> {
    const paths = [...this.#heard].filter((path) => this.#isNew(path));
    return stampsOf(
      paths.map((path) => ({ path, kind: "named" })),
      trace,
    );
  }

  close(): void {
    for (const watcher of this.#watchers.values()) watcher.close();
  }

  #hear(folder: string, name: string): void {
    const path = join(folder, name);
    if (SETTINGS_FOLDERS.includes(name)) this.watch(path);
    if (this.#heard.size >= MAX_HEARD || !isAutorunName(basename(folder), name, true) || !this.#isNew(path)) return;
    this.#heard.add(path);
    this.#onChange();
  }

  #isNew(path: string): boolean {
    try {
      const [stats, folder] = [lstatSync(path), dirname(path)];
      const isAutorun = isAutorunName(basename(folder), basename(path), stats.isSymbolicLink());
      return isAutorun && stats.ctimeMs >= this.#since && trace(folder).real === folder;
    } catch {
      // It has gone again.
      return false;
    }
  }
}
