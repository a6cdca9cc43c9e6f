/**
 * Closes the parts of a view that are too large to search or to cover. Pure: it reads no file, and never widens access.
 */
import { basename, dirname } from "node:path";
import { contains } from "../../policy/real-path.ts";
import { heaviestParts, type Part } from "./heaviest-parts.ts";
import { type Rule, ruleAt, type View } from "./view.ts";

/**
 * This limit applies once to the favoured folders, and once to the rest. A cover is a hidden or protected path, or a
 * pinned folder.
 */
const MAX_COVERS = 5000;
const MAX_ROUNDS = 8;
/** A folder is made read-only if that saves this share of its covers. Otherwise it is hidden. */
const WORTH_READING = 0.25;
const STRICTNESS = { write: 0, read: 1, hidden: 2 };

interface Limits {
  /** Folders that weren't searched. */
  tooLarge: string[];
  /** Searched folders that keep their access when a folder around them is closed. */
  favoured: string[];
  /** The workspaces, which also keep their access. */
  roots: string[];
  /** The checkout where the job starts. */
  checkout?: { top: string; gitFolder: string } | undefined;
  maxCovers?: number;
}

interface Folder extends Part<Folder> {
  path: string;
  /** How much of its weight is hidden paths, which need their covers even in a read-only folder. */
  hidden: number;
  canBeReadOnly: boolean;
  parent: Folder | undefined;
}

export function fitView(whole: View, { tooLarge, favoured, roots, checkout, maxCovers = MAX_COVERS }: Limits): View {
  const openings = openingsOf(whole, [...favoured, ...roots]);
  const closings = tooLarge.map((path): Rule => ({ path, access: "hidden", why: "too-large", isFolder: true }));
  let view = withClosings(whole, openings, closings);
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const tops = coversIn(view, openings).filter(
      ({ path }) => openings.get(path)?.why !== "system" || roots.some((root) => contains(root, path)),
    );
    const isFavoured = ({ path }: Folder) => favoured.includes(path);
    const chosen = [tops.filter(isFavoured), tops.filter((top) => !isFavoured(top))].flatMap((group) => {
      const excess = group.reduce((sum, { weight }) => sum + weight, 0) - maxCovers;
      return excess > 0 ? heaviestParts(group, excess, savingOf) : [];
    });
    if (chosen.length === 0) break;
    for (const folder of chosen) closings.push(closingOf(folder));
    view = withClosings(whole, openings, closings);
  }
  // A hidden folder that the job can enter looks emptied, and git must not commit that.
  if (!checkout || ![...view.rules.values()].some(({ path, canEnter }) => canEnter && contains(checkout.top, path)))
    return view;
  closings.push({ path: checkout.gitFolder, access: "read", why: "partial", isFolder: true });
  return withClosings(whole, openings, closings);
}

/** The rules that give access, as opposed to those that narrow it. Each `kept` folder gets one with its present access. */
function openingsOf({ rules }: View, kept: string[]): Map<string, Rule> {
  const opens = ({ path, access, source }: Rule) =>
    access === "write" || source || (access === "read" && ruleAt(rules, dirname(path))?.access !== "write");
  const openings = [...rules.values()].filter(opens);
  for (const path of kept) {
    const rule = ruleAt(rules, path);
    if (rule && rule.access !== "hidden") openings.push({ ...rule, path });
  }
  return new Map(openings.map((rule) => [rule.path, rule]));
}

function withClosings(whole: View, openings: Map<string, Rule>, closings: Rule[]): View {
  if (closings.length === 0) return whole;
  const all = new Map([...whole.rules, ...openings]);
  for (const closing of closings) {
    if (!isStricter(closing, ruleAt(all, closing.path))) continue;
    const canEnter = () => [...openings.keys()].some((path) => contains(closing.path, path));
    all.set(closing.path, closing.access === "hidden" ? { ...closing, canEnter: canEnter() } : closing);
  }
  const rules = new Map<string, Rule>();
  for (const rule of [...all.values()].sort((a, b) => (a.path < b.path ? -1 : 1))) {
    const around = ruleAt(rules, rule.path);
    // A needless rule would be a needless mount, and a move across a mount is a copy.
    const isNeeded = whole.rules.has(rule.path) || rule.access !== around?.access || rule.access === "hidden";
    if (openings.has(rule.path) ? isNeeded : isStricter(rule, around)) rules.set(rule.path, rule);
  }
  return { ...whole, rules, guards: whole.guards.filter(({ path }) => ruleAt(rules, path)?.access === "write") };
}

const isStricter = (rule: Rule, around: Rule | undefined) =>
  STRICTNESS[rule.access] > STRICTNESS[around?.access ?? "hidden"];

/** For each opening, the tree of the paths in it that need a cover. */
function coversIn({ rules, guards }: View, openings: Map<string, Rule>): Folder[] {
  const folders = new Map<string, Folder>();
  function folderAt(path: string): Folder {
    const known = folders.get(path);
    if (known) return known;
    const parent = openings.has(path) ? undefined : folderAt(dirname(path));
    const rule = ruleAt(rules, path);
    // A read-only rule inside a clone would show the owner's folder of that name.
    const canBeReadOnly = rule?.access === "write" && !rule.source;
    const folder: Folder = {
      path,
      parent,
      canBeReadOnly,
      weight: 0,
      hidden: 0,
      holdsRepositories: false,
      children: [],
    };
    folders.set(path, folder);
    parent?.children.push(folder);
    const isCovered = rule?.path === path || rule?.access === "write";
    const checkout = basename(path) === ".git" ? parent : path.endsWith(".git") ? folder : undefined;
    for (let above = checkout?.parent; above; above = above.parent) above.holdsRepositories = true;
    for (let above: Folder | undefined = folder; above && isCovered; above = above.parent) {
      above.weight++;
      if (rule?.access === "hidden") above.hidden++;
    }
    return folder;
  }
  for (const path of [...rules.keys(), ...guards.map(({ folder }) => folder)]) folderAt(path);
  return [...folders.values()].filter(({ parent }) => !parent);
}

const isWorthReading = ({ canBeReadOnly, weight, hidden }: Folder) =>
  canBeReadOnly && weight - 1 - hidden >= weight * WORTH_READING;

const savingOf = (folder: Folder) => Math.max(0, folder.weight - 1 - (isWorthReading(folder) ? folder.hidden : 0));

function closingOf(folder: Folder): Rule {
  const { path } = folder;
  return isWorthReading(folder)
    ? { path, access: "read", why: "crowded-read", isFolder: true }
    : { path, access: "hidden", why: "crowded", isFolder: true };
}
