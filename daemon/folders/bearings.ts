/**
 * Describes a prepared folder for the Worker: its files, branch, commits and uncommitted changes. Hidden files are
 * never listed as present.
 */
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import {
  type Bearings,
  type Bearings_GitSchema,
  BearingsSchema,
  FolderKind,
  type FolderOrder,
  type Prepared,
} from "../../common/gen/farhand/v1/folder_pb.ts";
import { contains, realPath, relativeName } from "../policy/real-path.ts";
import { Checkpoint } from "./checkpoint.ts";
import { isSelfContained } from "./committed-objects.ts";
import { disarm, rearm } from "./disarm.ts";
import { asText, type Name, nameOf, namesIn } from "./file-names.ts";
import { withoutFilters } from "./filters.ts";
import { type Git, lines, orNothing, repositoryAt } from "./git.ts";
import { readSettings } from "./git-config.ts";
import { hiddenIn } from "./hidden.ts";
import { currentBranch, isFolderName, objectFormatOf, repositoriesIn } from "./repository.ts";
import { prefixOf } from "./work.ts";

const MAX_LIST_BYTES = 1000;
const MAX_ENTRIES = 60;
const MAX_CHANGES = 20;
const MAX_HIDDEN = 10;
const COMMITS = 5;
/**
 * Cutting a subject could split a hidden value, which then escapes masking. The brain shows fewer characters than this,
 * so the split value is never shown.
 */
const MAX_COMMIT_LENGTH = 500;
/** On a huge or slow repository, git times out and the task starts without its answer. */
const PATIENCE = { timeoutMs: 5000 };

interface Terms {
  /** The task has worked in this clone before, so nothing in it can be trusted. */
  isResumed: boolean;
  committedOnly: boolean;
}

type Change = [letter: string, name: Name];

export async function takeBearings(
  prepared: Prepared,
  order: FolderOrder,
  terms: Terms,
): Promise<Bearings | undefined> {
  const { kind, path, top } = prepared;
  // The task may have left a link that leads to the owner's files or history, which this program can read.
  if (kind === FolderKind.SCRATCH || kind === FolderKind.CLONE) {
    if (!contains(order.own, realPath(path)) || !contains(order.own, realPath(top))) return undefined;
    if (terms.isResumed && terms.committedOnly && !(await isSelfContained(order.own, top))) return undefined;
  }
  try {
    // The task's own settings could make git run its code here.
    if (terms.isResumed) await disarm(top, top);
    return await describe(prepared, order, terms);
  } catch {
    // The Worker can look for itself.
    return undefined;
  } finally {
    if (terms.isResumed) await rearm(top, top);
  }
}

async function describe(prepared: Prepared, order: FolderOrder, terms: Terms): Promise<Bearings> {
  const { kind, path, top } = prepared;
  const isOwners = kind === FolderKind.IN_PLACE || kind === FolderKind.PLAIN;
  const hides = hiddenIn(top, order);
  const isHidden = (name: Name) => isOwners && hides(name.replace(/\/$/, ""), isFolderName(name));
  const entriesIn = (folder: string) =>
    readdirSync(folder, { withFileTypes: true })
      .filter(({ name }) => name !== ".git")
      .map((entry) => entry.name + (entry.isDirectory() ? "/" : ""))
      .filter((name) => !isHidden(nameOf(relativeName(top, join(folder, name)) + (name.endsWith("/") ? "/" : ""))));
  const hidden = order.hiddenPaths.filter((hidden) => isOwners && contains(top, hidden) && hidden !== top);
  const nearestFirst = hidden
    .map((hidden) => relativeName(path, hidden))
    .sort((one, other) => one.length - other.length);
  const hasGit = kind !== FolderKind.SCRATCH && existsSync(join(top, ".git"));
  return create(BearingsSchema, {
    entries: listOfEntries(entriesIn(path)),
    topEntries: path === top ? undefined : listOfEntries(entriesIn(top)),
    hidden: listOf(nearestFirst, MAX_HIDDEN),
    git: hasGit ? await describeGit(prepared, order, terms, isHidden) : undefined,
  });
}

async function describeGit(
  prepared: Prepared,
  { own }: FolderOrder,
  { isResumed, committedOnly }: Terms,
  isHidden: (name: Name) => boolean,
): Promise<MessageInitShape<typeof Bearings_GitSchema>> {
  const { kind, path, top, origin, hasUncommitted, inherited } = prepared;
  const [git, isClone] = [repositoryAt(top), kind === FolderKind.CLONE];
  const log = ["rev-list", `--max-count=${COMMITS}`, "--encoding=UTF-8", "--format=%h %s", "HEAD", "--"];
  const [branch, ownersBranch, commits, owners, all] = await Promise.all([
    currentBranch(git),
    isClone && !committedOnly ? currentBranch(repositoryAt(origin)) : "",
    // A commit subject may hold a hidden value. The keeper can mask it only if this job can see the checkout.
    existsSync(join(origin, ".git")) ? lines(orNothing(git(log, PATIENCE))) : [],
    isClone && hasUncommitted && !committedOnly ? ownersChanges(own, top).catch(() => undefined) : [],
    // A new clone's only changes come from the owner and from earlier tasks. `git status` is skipped, because it could
    // run a filter that an earlier task wrote.
    isClone && !isResumed ? (inherited.length > 0 ? undefined : []) : uncommitted(git).catch(() => undefined),
  ]);
  const ownersNames = new Set(owners?.map(([, name]) => name));
  const isOwners = (name: Name) =>
    ownersNames.has(name) || (isFolderName(name) && owners?.some(([, other]) => other.startsWith(name)));
  const listOfChanges = (changes: Change[]) => {
    const shown = (name: Name) =>
      (relativeName(path, join(top, asText(name))) || ".") + (isFolderName(name) ? "/" : "");
    const first = changes.slice(0, MAX_CHANGES).map(([letter, name]) => `${letter} ${shown(name)}`);
    return { ...listOf(first, MAX_CHANGES), count: changes.length };
  };
  return {
    branch: shortened(branch.replace("refs/heads/", "")),
    ownersBranch: shortened(ownersBranch.replace("refs/heads/", "")),
    commits: commits.filter((entry) => !entry.startsWith("commit ")).map(shortened),
    ownersChanges: owners && listOfChanges(byWholeFolders(owners)),
    changes: all && listOfChanges(all.filter(([, name]) => !isHidden(name) && !isOwners(name))),
  };
}

/**
 * The owner's uncommitted changes, which the pre-commit hook keeps out of the task's commits. A new or deleted folder
 * is listed just before its contents.
 */
async function ownersChanges(own: string, top: string): Promise<Change[]> {
  const objectFormat = await objectFormatOf(top);
  const changes: Change[] = [];
  for (const inner of await repositoriesIn(top)) {
    const checkpoint = new Checkpoint(own, inner, objectFormat);
    const trees = [checkpoint.read("clean"), checkpoint.read("owners")].map((id) => id.toString().trim());
    if (trees.includes("")) continue;
    const diff = ["diff-tree", "-r", "-t", "-z", "--name-status", "--no-renames", "--ignore-submodules", ...trees];
    const fields = namesIn(await repositoryAt(join(top, inner))(diff, PATIENCE));
    for (let at = 0; at < fields.length; at += 2) {
      const [letter = "", name = "", , next] = fields.slice(at, at + 4);
      const isFolder = next?.startsWith(`${name}/`);
      if (isFolder && letter === "M") continue;
      changes.push([letter.replace("A", "??"), prefixOf(inner) + name + (isFolder ? "/" : "")]);
    }
  }
  return changes;
}

/** Leaves out the contents of new and deleted folders, and puts changes to tracked files first. */
function byWholeFolders(changes: Change[]): Change[] {
  const kept: Change[] = [];
  for (const [letter, name] of changes) {
    const [, last = ""] = kept.at(-1) ?? [];
    if (!isFolderName(last) || !name.startsWith(last)) kept.push([letter, name]);
  }
  return kept.sort(([one], [other]) => Number(one === "??") - Number(other === "??"));
}

async function uncommitted(git: Git): Promise<Change[]> {
  const settings = withoutFilters(await readSettings(git, "--list"));
  const flags = ["--untracked-files=normal", "--no-renames", "--ignore-submodules=all"];
  const entries = namesIn(await git(["status", "-z", "--porcelain", ...flags], { settings, ...PATIENCE }));
  return entries.map((entry) => [entry.slice(0, 2).trim(), entry.slice(3)]);
}

/** Cuts at a space, because half of a hidden value wouldn't be masked. */
const shortened = (text: string) =>
  text.length > MAX_COMMIT_LENGTH ? `${text.slice(0, text.lastIndexOf(" ", MAX_COMMIT_LENGTH) + 1)}…` : text;

/** If not all names fit, folders and files are chosen alternately, and names that start with a dot are chosen last. */
function listOfEntries(names: string[]) {
  const seen = [0, 0];
  const ranked = names.sort().map((name) => {
    const kind = Number(isFolderName(name));
    if (name.startsWith(".")) return { name, rank: names.length };
    seen[kind] = (seen[kind] ?? 0) + 1;
    return { name, rank: seen[kind] };
  });
  const inTurns = ranked.sort((one, other) => one.rank - other.rank).map(({ name }) => name);
  const { items, count } = listOf(inTurns, MAX_ENTRIES);
  return { items: items.sort(), count };
}

function listOf(all: string[], most: number) {
  let room = MAX_LIST_BYTES;
  const fits = (item: string) => {
    const bytes = Buffer.byteLength(JSON.stringify(item));
    if (bytes > room) return false;
    room -= bytes;
    return true;
  };
  return { items: all.slice(0, most).filter(fits), count: all.length };
}
