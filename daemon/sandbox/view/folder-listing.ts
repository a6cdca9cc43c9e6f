import { accessSync, constants, type Dirent, lstatSync, readdirSync, readlinkSync, type Stats } from "node:fs";
import { basename, dirname, sep } from "node:path";
import { codeOf } from "../../../common/problem.ts";
import { HELD_FOLDER, hasAutorunName, isAutorunName } from "../../policy/autorun-files.ts";
import { type HiddenTest, hidesLink, UNSEARCHED } from "../../policy/hidden-names.ts";
import { fromLatin1, onDisk } from "../../policy/raw-path.ts";
import { contains } from "../../policy/real-path.ts";

/**
 * A folder's own size grows with its entries. This size means millions of them, and a listing holds them all in memory.
 */
const MAX_FOLDER_BYTES = 128 * 1024 * 1024;
const MAX_REMEMBERED = 500_000;
/** Listings are saved once this many folders, and this share of all, would otherwise have to be listed again. */
const WORTH_SAVING = { folders: 1000, share: 0.1 };
/**
 * The coarsest timestamp resolution of a common file system. A folder that changed more recently than this may change
 * again and keep its time.
 */
const CLOCK_TICK_MS = 2000;
/** How the state of another daemon or brain is recognised. */
const STATE_MARKS = new Map([
  ["daemon", ["identity.json", "keepers"]],
  ["brain", ["token", "lock"]],
]);
/** The names that decide what the folder around them is. */
const TELLING_NAMES = [".git", "config", "HEAD", "objects", "refs", "commondir", ...[...STATE_MARKS].flat(2)];

export interface Finding {
  path: string;
  /**
   * "settings" is a file that is hidden while it holds a credential. "git-like" is a folder that git would take for a
   * bare repository, though it isn't named like one. "package-link" is a link into a folder that isn't searched.
   */
  kind:
    | "secret"
    | "secret-link"
    | "settings"
    | "private"
    | "unlisted"
    | "state"
    | "git"
    | "git-like"
    | "autorun"
    | "package-link";
}

/** Whether a relative path leads into a folder that searches leave out. */
export const isUnsearched = (path: string) =>
  path.split(/[/\\]/).some((name) => UNSEARCHED.has(name) || name === ".git");

/** Whether the finding may lead to a file in another folder, which must then be hidden or protected. */
export const leadsElsewhere = ({ kind }: Finding) => kind === "git" || kind === "secret-link";

export interface Listing {
  findings: Finding[];
  /** The folders in it that must be searched too. */
  children: string[];
  /** Infinite for a folder that is too large to list. */
  entries: number;
}

/**
 * A cached listing. It is valid while the folder has the same inode, device and change time. No job can set that time
 * back.
 */
export interface KnownListing extends Listing {
  changedAt: number;
  inode: number;
  device: number;
}

/** Keeps listings beyond this process's life. */
export interface ListingStore {
  load(): Map<string, KnownListing>;
  save(listings: Map<string, KnownListing>): void;
}

export interface Search {
  root: string;
  isHidden: HiddenTest;
  /** The owner's home folder, whose dot files are all private. */
  userHome: string;
  /** Folders that are hidden as a whole anyway. */
  skipped: string[];
  /** If given, only these folders are searched, and those on the way to them. */
  only?: string[] | undefined;
  store?: ListingStore | undefined;
}

type Entry = Pick<Dirent, "name" | "isDirectory" | "isSymbolicLink" | "isSocket">;

const EMPTY: Listing = { findings: [], children: [], entries: 0 };

/** Finds what must be hidden or protected directly in one folder of a workspace. */
export class FolderLister {
  readonly #search: Search;
  readonly #known = new Map<string, KnownListing>();
  /**
   * Listings from the store that no search has asked for yet. They aren't saved again, because their folders may be
   * gone.
   */
  #loaded: Map<string, KnownListing> | undefined;
  #unsaved = 0;

  constructor(search: Search) {
    this.#search = search;
  }

  /** Lists the folder again only if it has changed. */
  list(folder: string): Listing {
    return orUnlisted(folder, (stats) => {
      const known = this.#known.get(folder) ?? this.#fromStore(folder);
      if (known?.changedAt === stats.ctimeMs && known.inode === stats.ino && known.device === stats.dev) return known;
      requireOpenToSandbox(stats);
      if (stats.size > MAX_FOLDER_BYTES) return { ...EMPTY, entries: Number.POSITIVE_INFINITY };
      const settled = Date.now() - stats.ctimeMs > CLOCK_TICK_MS;
      const { findings, children, entries } = this.#sort(folder, entriesIn(folder));
      const listing = { findings, children, entries, changedAt: stats.ctimeMs, inode: stats.ino, device: stats.dev };
      if (this.#known.size >= MAX_REMEMBERED) this.#known.clear();
      if (!settled) return listing;
      this.#known.set(folder, listing);
      this.#unsaved++;
      return listing;
    });
  }

  /** Call after a search. The saving waits until the search has been answered. */
  saveSoon(): void {
    if (this.#unsaved < Math.max(WORTH_SAVING.folders, this.#known.size * WORTH_SAVING.share)) return;
    this.#unsaved = 0;
    setImmediate(() => this.#search.store?.save(this.#known));
  }

  /** Looks up only `names` and those that say what kind of folder this is, so the folder's size doesn't matter. */
  lookUp(folder: string, names: string[]): Listing {
    return orUnlisted(folder, (stats) => {
      requireOpenToSandbox(stats);
      accessSync(onDisk(folder), constants.R_OK | constants.X_OK);
      const entries = [...new Set([...names, ...TELLING_NAMES])].flatMap((name) => {
        const found = lstatSync(onDisk(folder + sep + name), { throwIfNoEntry: false });
        return found ? Object.assign(found, { name }) : [];
      });
      return this.#sort(folder, entries);
    });
  }

  #fromStore(folder: string): KnownListing | undefined {
    this.#loaded ??= this.#search.store?.load();
    const listing = this.#loaded?.get(folder);
    if (listing) this.#known.set(folder, listing);
    this.#loaded?.delete(folder);
    return listing;
  }

  #sort(folder: string, entries: Entry[]): Listing {
    if (entries.length === 0) return EMPTY;
    const { root, skipped, only } = this.#search;
    const has = (name: string) => entries.some((entry) => entry.name === name);
    if (folder !== root && STATE_MARKS.get(basename(folder))?.every(has)) {
      const home = dirname(folder);
      return { ...EMPTY, findings: [{ path: home === root ? folder : home, kind: "state" }] };
    }
    const isBareRepository = folder.endsWith(".git") && has("config");
    const findings: Finding[] = isBareRepository ? [{ path: folder, kind: "git" }] : [];
    if (!isBareRepository && has("HEAD") && (has("commondir") || (has("objects") && has("refs"))))
      findings.push({ path: folder, kind: "git-like" });
    const children: string[] = [];
    const folderName = basename(folder);
    for (const entry of entries) {
      const path = folder + sep + entry.name;
      if (only && !only.some((part) => contains(part, path) || contains(path, part))) continue;
      const kind = this.#kindOf(entry, folder);
      const isLink = entry.isSymbolicLink();
      if (isAutorunName(folderName, entry.name, isLink) || (isLink && isInAutorunFolder(folder.slice(root.length))))
        findings.push({ path, kind: "autorun" });
      else if (isLink && !kind && !isUnsearched(entry.name) && isUnsearched(targetOf(path)))
        findings.push({ path, kind: "package-link" });
      if (kind) findings.push({ path, kind });
      else if (entry.isDirectory() && !UNSEARCHED.has(entry.name) && !skipped.includes(path)) children.push(path);
    }
    return { findings, children, entries: entries.length };
  }

  #kindOf(entry: Entry, parent: string): Finding["kind"] | undefined {
    const { root, isHidden, userHome } = this.#search;
    const relativePath = parent === root ? entry.name : parent.slice(root.length + 1) + sep + entry.name;
    if (entry.isSymbolicLink() && hidesLink(isHidden, relativePath)) return "secret-link";
    const mayBeHidden = isHidden(relativePath, entry.isDirectory(), () => true);
    if (mayBeHidden && isHidden(relativePath, entry.isDirectory())) return "secret";
    // Behind a socket may be an agent or a container engine, and a read-only mount wouldn't stop a connection.
    if (entry.isSocket() || (parent === userHome && entry.name.startsWith("."))) return "private";
    if (mayBeHidden) return "settings";
    return entry.name === ".git" ? "git" : undefined;
  }
}

/**
 * A link in an autorun folder, such as `.vscode/tasks.json`, makes tools obey its target. A link that is held for
 * review does not.
 */
const isInAutorunFolder = (folder: string) => hasAutorunName(folder) && !folder.includes(HELD_FOLDER);

function targetOf(link: string): string {
  try {
    return readlinkSync(onDisk(link));
  } catch {
    // It has just gone.
    return "";
  }
}

function entriesIn(folder: string): Entry[] {
  // With the dot, this also fails for a folder that can be listed but not entered.
  const entries = readdirSync(onDisk(`${folder}${sep}.`), { withFileTypes: true });
  if (!entries.some(({ name }) => name.includes("\ufffd"))) return entries;
  // Some name isn't UTF-8, and has lost its bytes.
  return readdirSync(onDisk(folder), "latin1").flatMap((bytes) => {
    const name = fromLatin1(bytes);
    const stats = lstatSync(onDisk(folder + sep + name), { throwIfNoEntry: false });
    return stats ? Object.assign(stats, { name }) : [];
  });
}

export const unlisted = (path: string): Listing => ({ ...EMPTY, findings: [{ path, kind: "unlisted" }] });

/**
 * A folder that exists but can't be listed is hidden whole. A job may have made it unreadable to keep a file from being
 * found.
 */
function orUnlisted(folder: string, list: (stats: Stats) => Listing): Listing {
  try {
    const stats = lstatSync(onDisk(folder));
    return stats.isDirectory() ? list(stats) : EMPTY;
  } catch (error) {
    return codeOf(error) === "ENOENT" ? EMPTY : unlisted(folder);
  }
}

function requireOpenToSandbox({ uid, mode }: Stats): void {
  // Root can list anyone's folder, but a sandbox has none of root's powers, so nothing in there could be mounted.
  if (uid !== 0 && (mode & constants.S_IXOTH) === 0 && process.getuid?.() === 0) throw new Error("closed to a sandbox");
}
