import { readdirSync, type Stats } from "node:fs";
import { basename, dirname, join, sep } from "node:path";
import type { CloneReach } from "../../policy/own-folder.ts";
import { contains } from "../../policy/real-path.ts";
import type { Link } from "../../policy/trace.ts";
import { type Trace, trace } from "../../policy/trace.ts";
import { type Access, ancestorsOf, type Guard, type Rule, ruleAt, type View, type Why } from "./view.ts";

/** Each entry that stays writable in a frozen folder is a mount. */
const MAX_OPEN_IN_FROZEN = 300;
/** Jobs must be able to add entries to git's own folders, and to the folders above Farhand's checkout. */
const NEVER_FROZEN = /\.git\/|\/(commondir|config\.worktree|node_modules\/\.bin\/(sh|node))$/;

const standInFor = (path: string) =>
  path.endsWith("/") ? "folder" : basename(path) === "config.worktree" ? "file" : undefined;

/**
 * Collects rules in three rounds, which must come in this order: what is granted, what is hidden, what is protected.
 * The deepest rule wins, except that no earlier grant reopens Farhand's state or code.
 */
export class ViewBuilder {
  readonly #rules = new Map<string, Rule>();
  readonly #links = new Map<string, Link>();
  readonly #guards = new Map<string, Guard>();
  readonly #seen = new Map<string, Stats | undefined>();

  trace(path: string): Trace {
    return trace(path, this.#seen);
  }

  accessAt(realPath: string): Access | undefined {
    return ruleAt(this.#rules, realPath)?.access;
  }

  whyAt(realPath: string): Why | undefined {
    return ruleAt(this.#rules, realPath)?.why;
  }

  /** If a path is granted twice, the first grant wins. */
  grant({ real, stats, links, blocked }: Trace, access: "read" | "write", why: Why): void {
    if (!stats || blocked || dirname(real) === real) return;
    for (const link of links) this.#links.set(link.path, link);
    if (!this.#rules.has(real)) this.#set(real, stats, access, why);
  }

  /** Adds the links along a path to the view, without granting their targets. */
  addLinks({ links }: Trace): void {
    for (const link of links) this.#links.set(link.path, link);
  }

  hide(path: string, why: Why): void {
    const { real, stats, links, blocked } = this.trace(path);
    if (why === "state" && !blocked) for (const rule of this.#beneath(real)) this.#rules.delete(rule.path);
    if (why === "state" || why === "profile") this.#guardLinks(links, why);
    if (stats && this.accessAt(real)) this.#set(real, stats, "hidden", blocked ? "unlisted" : why);
    else if (why === "state") this.#guard({ path: real, why });
  }

  /** Hides one entry that a search found. If a link has taken its place or its folder's, there is nothing to hide. */
  hideFound(path: string, why: Why): void {
    const { links } = this.trace(path);
    const granted = why === "private" && this.#rules.has(path);
    if (links.length === 0 && !granted) this.hide(path, why);
    else if (why === "private") this.#guardLinks(links.slice(0, 1), why);
  }

  /** A path that ends in "/" is a folder. If it is missing, its guard asks for it to be made. */
  protect(path: string, why: Why): void {
    const { real, stats, links, blocked } = this.trace(path);
    this.#guardLinks(links, why);
    for (const rule of why === "code" && !blocked ? this.#beneath(real) : []) {
      if (rule.access === "write") this.#rules.set(rule.path, { ...rule, access: "read", why });
    }
    if (this.accessAt(real) !== "write") return;
    if (blocked && stats) this.#set(real, stats, "hidden", "unlisted");
    else if (this.#rules.has(real)) return;
    else if (stats) this.#set(real, stats, "read", why);
    else this.#guard({ path: real, why, standIn: links.length === 0 ? standInFor(path) : undefined });
  }

  /** Stops jobs from replacing a link. Returns false if they couldn't replace it anyway. */
  pin(link: Link, why: Why): boolean {
    this.#guard({ ...link, why });
    return this.#guards.has(link.path);
  }

  /** Call after the three rounds. What the job writes to the file at `path` goes to `source`. */
  showCopy(path: string, source: string): void {
    this.#rules.set(path, { path, source, access: "write", why: "autorun", isFolder: false });
  }

  /**
   * Call after the three rounds. Replaces the owner's checkout with the clone, and keeps only the rules for hidden
   * files in the `overlaid` folders.
   */
  showClone({ source, path, original }: CloneReach, access: "read" | "write", overlaid: string[]): void {
    for (const entries of [this.#links, this.#guards, this.#rules]) {
      for (const at of entries.keys()) {
        const stays = this.#rules.get(at)?.access === "hidden" && overlaid.some((folder) => contains(folder, at));
        if (contains(original, at) && !stays) entries.delete(at);
      }
    }
    if (path !== original) this.hide(original, "elsewhere");
    this.#rules.set(path, { path, access, why: "workspace", isFolder: true, ...(source !== path && { source }) });
  }

  /** Call after the three rounds. The workspaces stay writable only where `areas` say so. Never widens access. */
  narrowWrites(areas: Map<string, "write" | Why>): void {
    for (const [path, access] of areas) {
      // A needless rule would be a mount, which can't be removed or renamed.
      if (access === "write" && ruleAt(areas, dirname(path)) === "write") continue;
      const [around, { stats, links }] = [ruleAt(this.#rules, path), this.trace(path)];
      if (around?.access === "write" && stats && links.length === 0) this.#set(path, stats, "write", around.why);
    }
    for (const rule of this.#rules.values()) {
      const why = ruleAt(areas, rule.path) ?? "spared";
      // A protected file outside the task's folder is refused for the same reason as its neighbours.
      if (why !== "write" && (rule.why === "autorun" || (rule.access === "write" && rule.why === "workspace")))
        this.#rules.set(rule.path, { ...rule, access: "read", why });
    }
  }

  /**
   * Call after the three rounds. No mount can cover a missing file or a link, so its folder is "frozen": made
   * read-only, while the existing entries stay writable. The owner can then change that file while the job runs.
   */
  freezeGuardedFolders(): void {
    for (const { path, folder, standIn, why } of this.#guards.values()) {
      // A project's folder must stay writable. The job's `reason` reports any new autorun file in it.
      if (why === "autorun" || standIn || NEVER_FROZEN.test(path)) continue;
      const [around, { stats }] = [ruleAt(this.#rules, path), this.trace(folder)];
      if (around?.access !== "write" || !stats) continue;
      const entries = namesIn(folder).map((name) => join(folder, name));
      for (const entry of entries.filter((entry) => !this.#rules.has(entry)).slice(0, MAX_OPEN_IN_FROZEN)) {
        const found = this.trace(entry);
        if (found.stats && found.links.length === 0) this.#set(entry, found.stats, "write", around.why);
      }
      this.#set(folder, stats, "read", "frozen");
    }
  }

  finish(): View {
    const rules = new Map<string, Rule>();
    for (const rule of [...this.#rules.values()].sort((a, b) => (a.path < b.path ? -1 : 1))) {
      const around = ruleAt(rules, rule.path)?.access ?? "hidden";
      // A workspace inside another keeps its own rule, so that no job can swap it for a link.
      if (rule.access !== around || rule.access === "write" || rule.source) rules.set(rule.path, rule);
    }
    const accessAt = (path: string) => ruleAt(rules, path)?.access ?? "hidden";
    return {
      rules,
      links: [...this.#links.values()].filter(({ path }) => accessAt(path) === "hidden"),
      guards: [...this.#guards.values()].filter(({ path }) => accessAt(path) === "write"),
    };
  }

  #set(path: string, stats: Stats, access: Access, why: Why): void {
    const isFolder = stats.isDirectory();
    const looks =
      access === "hidden" && !isFolder
        ? { size: stats.size, modified: Math.floor(stats.mtimeMs / 1000), executable: (stats.mode & 0o100) !== 0 }
        : undefined;
    this.#rules.set(path, { path, access, why, isFolder, looks });
  }

  #beneath(top: string): Rule[] {
    return [...this.#rules.values()].filter(({ path }) => path === top || path.startsWith(top + sep));
  }

  #guardLinks(links: Link[], why: Why): void {
    for (const link of links) this.#guard({ ...link, why });
  }

  #guard(guard: Omit<Guard, "folder">): void {
    if (this.#guards.has(guard.path) || this.accessAt(guard.path) !== "write") return;
    const folder = ancestorsOf(guard.path).find((path) => this.trace(path).stats?.isDirectory());
    if (folder) this.#guards.set(guard.path, { ...guard, folder });
  }
}

/** Folders come first. */
function namesIn(folder: string): string[] {
  try {
    const entries = readdirSync(folder, { withFileTypes: true });
    return entries.sort((a, b) => Number(b.isDirectory()) - Number(a.isDirectory())).map(({ name }) => name);
  } catch {
    // The folder can't be listed, so all of it stays read-only.
    return [];
  }
}
