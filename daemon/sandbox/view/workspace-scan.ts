import { relative, sep } from "node:path";
import { contains } from "../../policy/real-path.ts";
import { type Finding, FolderLister, leadsElsewhere, type Search, unlisted } from "./folder-listing.ts";
import { heaviestParts, type Part } from "./heaviest-parts.ts";
import type { LargeFolders } from "./large-folders.ts";

/**
 * A search is limited by weight. A folder weighs 1. Entries and findings are weighted by the time they take relative to
 * a folder.
 */
const MAX_WEIGHT = 200_000;
const ENTRIES_PER_WEIGHT = 50;
const FINDING_WEIGHT = 5;
/**
 * When a search goes over the limit, it closes folders until it is down to this share. Otherwise every further folder
 * would take it over again.
 */
const SHARE_KEPT = 0.9;
/** A closed folder that weighs less than this share of the limit is quick to count again. */
const SHARE_REMEMBERED = 0.05;
const MAX_DEPTH = 64;
/** After this long, the limit drops to what has been searched by then. After twice as long, the search ends. */
const SLOW_MS = 20_000;

export interface Scanned {
  findings: Finding[];
  /** Folders that weren't searched to the end, and so must be hidden whole. */
  tooLarge: string[];
}

interface Folder extends Part<Folder> {
  path: string;
  parent: Folder | undefined;
  depth: number;
  findings: Finding[];
  isClosed: boolean;
}

/** Finds what must be hidden or protected in a workspace. Each run checks every folder, and lists only changed ones. */
export class WorkspaceScan {
  readonly root: string;
  readonly #lister: FolderLister;
  readonly #maxWeight: number;

  constructor(search: Search, maxWeight = MAX_WEIGHT) {
    this.root = search.root;
    this.#lister = new FolderLister(search);
    this.#maxWeight = maxWeight;
  }

  /** Each `favoured` folder is searched under a limit of its own, whatever lies around it. */
  run(favoured: string[] = [], large?: LargeFolders): Scanned {
    const inside = [...new Set(favoured)].filter((path) => path !== this.root && contains(this.root, path));
    const ways = inside.map((path) => ({ path, ...this.follow(path) }));
    const tops = new Set([...ways.filter(({ isSearched }) => isSearched).map(({ path }) => path), this.root]);
    const results = [...tops].map((top) => this.#search(top, tops, large));
    this.#lister.saveSoon();
    const findings = [...ways, ...results].flatMap(({ findings }) => findings);
    return {
      findings: [...new Map(findings.map((finding) => [finding.kind + finding.path, finding])).values()],
      tooLarge: results.flatMap(({ tooLarge }) => tooLarge),
    };
  }

  /** Searches one folder of the workspace that `run` leaves out. */
  inside(path: string): Finding[] {
    return this.#search(path, new Set(), undefined).findings;
  }

  /** What lies on the way to one path in the workspace, and whether a search would enter that path. It lists no folder. */
  follow(path: string): { findings: Finding[]; isSearched: boolean } {
    const findings: Finding[] = [];
    let folder = this.root;
    for (const [depth, name] of relative(this.root, path).split(sep).filter(Boolean).entries()) {
      const listing = depth > MAX_DEPTH ? unlisted(folder) : this.#lister.lookUp(folder, [name]);
      // Another daemon's state is recognised by a folder inside it.
      const inner = listing.children.flatMap((child) => this.#lister.lookUp(child, []).findings);
      findings.push(...listing.findings, ...inner);
      folder += sep + name;
      if (!listing.children.includes(folder)) return { findings, isSearched: false };
    }
    return { findings, isSearched: true };
  }

  /** Goes level by level, so that a data set is counted, and closed, before most of its folders are opened. */
  #search(path: string, tops: Set<string>, large: LargeFolders | undefined): Scanned {
    const top = folderAt(path, undefined, path.slice(this.root.length).split(sep).length - 1);
    const knownLarge = large?.knownIn(path);
    const queue = [top];
    const closed: Folder[] = [];
    const close = (folder: Folder) => {
      const isPlainData = !someIn(folder, ({ findings }) => findings.some(leadsElsewhere));
      if (isPlainData && folder.weight > this.#maxWeight * SHARE_REMEMBERED) large?.add(folder.path, path);
      closed.push(folder);
      addWeight(folder, 1 - folder.weight);
      markClosed(folder);
    };
    const began = performance.now();
    let [limit, searched] = [this.#maxWeight, 0];
    for (const folder of queue) {
      if (folder.isClosed) continue;
      const elapsed = performance.now() - began;
      if (elapsed > SLOW_MS && limit === this.#maxWeight) limit = Math.min(limit, searched + 1);
      const weight = elapsed > 2 * SLOW_MS || knownLarge?.has(folder.path) ? undefined : this.#open(folder, tops);
      if (weight === undefined) close(folder);
      searched += weight ?? 0;
      for (const child of folder.children) queue.push(child);
      while (top.weight > limit) {
        for (const part of heaviestParts([top], top.weight - limit * SHARE_KEPT, savingOf)) close(part);
      }
    }
    return {
      findings: queue.flatMap(({ findings, isClosed }) => (isClosed ? findings.filter(leadsElsewhere) : findings)),
      tooLarge: closed.filter(({ parent }) => !parent?.isClosed).map((folder) => folder.path),
    };
  }

  /** Adds what a folder holds to the tree. Returns the weight of that work, or undefined if it is too large to list. */
  #open(folder: Folder, tops: Set<string>): number | undefined {
    const { path, depth } = folder;
    const { findings, children, entries } = depth > MAX_DEPTH ? unlisted(path) : this.#lister.list(path);
    if (!Number.isFinite(entries)) return undefined;
    folder.findings = findings;
    for (const child of children) if (!tops.has(child)) folder.children.push(folderAt(child, folder, depth + 1));
    if (findings.some(({ kind }) => kind === "git")) {
      for (let above = folder.parent; above; above = above.parent) above.holdsRepositories = true;
    }
    const weight = Math.floor(entries / ENTRIES_PER_WEIGHT) + findings.length * FINDING_WEIGHT;
    addWeight(folder, weight + folder.children.length);
    return 1 + weight;
  }
}

function folderAt(path: string, parent: Folder | undefined, depth: number): Folder {
  return { path, parent, depth, weight: 1, holdsRepositories: false, isClosed: false, children: [], findings: [] };
}

const savingOf = ({ weight }: Folder) => weight - 1;

const someIn = (folder: Folder, test: (folder: Folder) => boolean): boolean =>
  test(folder) || folder.children.some((child) => someIn(child, test));

function addWeight(folder: Folder, weight: number): void {
  for (let above: Folder | undefined = folder; above; above = above.parent) above.weight += weight;
}

function markClosed(folder: Folder): void {
  folder.isClosed = true;
  folder.weight = 1;
  for (const child of folder.children) markClosed(child);
}
