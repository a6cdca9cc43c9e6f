/** Lists and seals the changes of a scope that works in place. */

import { closeSync, existsSync, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { create, toJsonString } from "@bufbuild/protobuf";
import { writePrivateFile } from "../../../common/atomic-write.ts";
import {
  type Compare,
  Compare_Purpose,
  FolderKind,
  type FolderOrder,
  SealedSchema,
} from "../../../common/gen/farhand/v1/folder_pb.ts";
import { Review_Status as Status } from "../../../common/gen/farhand/v1/review_pb.ts";
import { Problem } from "../../../common/problem.ts";
import { type InPlaceBounds, readBounds } from "../../policy/in-place-bounds.ts";
import type { AutorunReview } from "../autorun-review.ts";
import { isReadable, updateIndex } from "../checkpoint.ts";
import { copyBetween, fileAt } from "../copy.ts";
import { asText, firstFew, type Name, namesIn } from "../file-names.ts";
import { line } from "../git.ts";
import { type LineCount, lineCountsIn } from "../line-counts.ts";
import { printPatch } from "../patch.ts";
import { rawGit, scratchFolder } from "../raw-git.ts";
import type { Outline } from "../review/entry.ts";
import { storedFiles } from "../stored-files.ts";
import { autorunInPlace, digestsOfHeld } from "./autorun.ts";
import { type Change, type Changes, findChanges } from "./changes.ts";
import { sealHeld } from "./held.ts";
import { inPlaceFiles } from "./history.ts";
import { trimCheckpoint } from "./trim.ts";
import { hasUndoneVersions } from "./versions.ts";
import { makeWay } from "./walk.ts";

/** Files over the size limit are listed without a diff, and so are all files after either total is reached. */
const MAX_DIFFED_FILE_BYTES = 8 * 2 ** 20;
const MAX_DIFFED_BYTES = 128 * 2 ** 20;
const MAX_DIFFED_FILES = 5000;
const NO_CHECKPOINT = "The task has no checkpoint on the machine, so its changes can't be listed.";

/** False for a checkout whose checkpoint an earlier release took. Its changes are a stored patch. */
export const isReviewedInPlace = ({ kind }: Compare, own: string) =>
  kind === FolderKind.PLAIN || (kind === FolderKind.IN_PLACE && readBounds(own) !== undefined);

export function readSealed(own: string): Changes | undefined {
  const { changes } = inPlaceFiles(own);
  return existsSync(changes) ? JSON.parse(readFileSync(changes, "utf8")) : undefined;
}

export async function reviewInPlace({ purpose, statOnly }: Compare, order: FolderOrder): Promise<void> {
  const stored = inPlaceFiles(order.own);
  const bounds = readBounds(order.own);
  if (purpose === Compare_Purpose.SEAL)
    return console.log(toJsonString(SealedSchema, bounds ? await seal(bounds, order) : create(SealedSchema)));
  if (!bounds) throw new Problem(NO_CHECKPOINT);
  if (purpose === Compare_Purpose.SHOW_SEALED) return print(readFileSync(stored.list, "utf8"), stored.patch, statOnly);
  const { found, counts, autorun, patch } = await changesSoFar(bounds, order);
  return print(autorun.text() + listOf(found, counts, bounds, stored.versions), patch, statOnly);
}

/** The patch and the rest of a review: as they were sealed, or as they are now. */
export async function changesInPlace(
  order: FolderOrder,
  isSealed: boolean,
): Promise<{ patch: string; outline: Outline }> {
  const [stored, bounds] = [inPlaceFiles(order.own), readBounds(order.own)];
  if (!bounds) throw new Problem(NO_CHECKPOINT);
  if (!isSealed) {
    const { found, counts, autorun, patch } = await changesSoFar(bounds, order);
    return { patch, outline: outlineOf(found, counts, autorun, bounds, stored.versions) };
  }
  const outline: Outline = JSON.parse(readFileSync(storedFiles(order.own).outline, "utf8"));
  const undone = new Set(
    readSealed(order.own)?.changes.flatMap((change) => (change.state === "out" ? nameIn(change) : [])),
  );
  for (const { name, oldName = name, remarks } of outline.others ?? []) {
    const [isNewOut, isOldOut] = [undone.has(name), undone.has(oldName)];
    if (isNewOut || isOldOut) remarks?.push("You have undone this.");
    if (isNewOut !== isOldOut) remarks?.push(`That was only for its ${isNewOut ? "new" : "old"} name.`);
  }
  return { patch: stored.patch, outline };
}

async function changesSoFar(bounds: InPlaceBounds, order: FolderOrder) {
  const stored = inPlaceFiles(order.own);
  const digests = digestsOfHeld(order.own);
  const [found, after, patch] = [await findChanges(bounds, order), scratchFolder(), join(scratchFolder(), "patch")];
  const counts = await writeDiff(bounds.top, found.changes, { ...stored, after, patch });
  const autorun = autorunInPlace(bounds.top, order, { changes: found.changes, diffed: isIn(counts), digests }).review;
  return { found, counts, autorun, patch };
}

async function print(list: string, patch: string, statOnly: boolean): Promise<void> {
  process.stdout.write(list);
  if (!statOnly) await printPatch(patch);
}

async function seal(bounds: InPlaceBounds, order: FolderOrder) {
  const stored = inPlaceFiles(order.own);
  const digests = digestsOfHeld(order.own);
  const found = await findChanges(bounds, order);
  const names = new Set(found.changes.map(({ name }) => name));
  // What the owner undid before they sent the task back can still be applied.
  const earlier = readSealed(order.own);
  const undone = earlier?.changes.filter(({ name, state }) => state === "out" && !names.has(name)) ?? [];
  const counts = await writeDiff(bounds.top, found.changes, stored);
  const { review: autorun, held } = autorunInPlace(bounds.top, order, {
    changes: found.changes,
    diffed: isIn(counts),
    digests,
  });
  sealHeld(order.own, held);
  writePrivateFile(stored.list, autorun.text() + listOf(found, counts, bounds, stored.versions));
  const changes = [...found.changes, ...undone];
  writePrivateFile(stored.changes, JSON.stringify({ ...found, changes } satisfies Changes));
  const outline = outlineOf({ ...found, changes }, counts, autorun, bounds, stored.versions);
  writePrivateFile(storedFiles(order.own).outline, JSON.stringify(outline));
  if (changes.length > 0) trimCheckpoint(order.own, new Set(changes.map(({ name }) => name)));
  const sum = (column: "added" | "removed") => [...counts.values()].reduce((total, row) => total + row[column], 0);
  return create(SealedSchema, {
    ...{ files: withRenames(changes, counts).length, addedLines: sum("added"), removedLines: sum("removed") },
    autorun: autorun.names,
    heldFiles: held.length,
    onlyAdds:
      !bounds.gitFolder &&
      autorun.names.length === 0 &&
      changes.every(({ before, hasVersions }) => !before && !hasVersions),
    unsureFiles: found.changes.filter(({ isUnsure }) => isUnsure).length,
  });
}

/** Line counts by file. A renamed file is under its new name. */
type Counts = Map<Name, LineCount>;

/** Tests whether the diff shows a file's text. It shows none for a binary file, and only changed lines for a rename. */
const isIn = (counts: Counts) => (name: Name) => {
  const { oldName, added = 0, removed = 0 } = counts.get(name) ?? {};
  return !oldName && added + removed > 0;
};

/** Undo treats a rename as a deletion and an addition. For a reader they are one change, whose `from` is the deletion. */
function withRenames(changes: Change[], counts: Counts): (Change & { from?: Change })[] {
  const files = new Map(changes.flatMap((change) => (change.kind === "file" ? [[change.name, change]] : [])));
  const oldNames = new Set([...counts.values()].map(({ oldName }) => oldName));
  return changes.flatMap((change) => {
    if (change.kind !== "file") return change;
    if (oldNames.has(change.name)) return [];
    const from = files.get(counts.get(change.name)?.oldName ?? "");
    return from ? { ...change, from, before: from.before, isUnsure: change.isUnsure || from.isUnsure } : change;
  });
}

/** The folders that hold a change's earlier versions, under either of its names. */
const versionsOf = (change: Change & { from?: Change }, versions: string) =>
  [change.from, change].flatMap((one) => (one?.hasVersions ? join(versions, asText(one.name)) : [])).join(" and ");

/** Copies the task's version of each file that is small enough to the tree `after`, and writes their diff. */
async function writeDiff(top: string, changes: Change[], to: Record<"before" | "after" | "patch", string>) {
  mkdirSync(to.after, { recursive: true });
  const diffed: Change[] = [];
  let room = MAX_DIFFED_BYTES;
  for (const change of changes.filter(({ kind }) => kind === "file")) {
    const { name, before, after } = change;
    makeWay(to.after, name);
    const bytes = Math.max(before && (fileAt(to.before, name)?.size ?? 0), after && (fileAt(top, name)?.size ?? 0));
    const isTooMuch = bytes > Math.min(room, MAX_DIFFED_FILE_BYTES) || diffed.length >= MAX_DIFFED_FILES;
    if (isTooMuch || (after && !isReadable(top, name))) continue;
    room -= bytes;
    if (after) copyBetween(top, to.after, name);
    diffed.push(change);
  }
  const counts: Counts = new Map();
  writeFileSync(to.patch, "");
  if (diffed.length === 0) return counts;

  const raw = await rawGit(undefined);
  const trees: string[] = [];
  for (const side of ["before", "after"] as const) {
    const git = raw({ workTree: to[side], index: join(scratchFolder(), "index") });
    await updateIndex(
      git,
      [],
      diffed.flatMap((change) => (change[side] ? [change.name] : [])),
    );
    trees.push(await line(git(["write-tree"])));
  }
  const [git, output] = [raw({ workTree: to.after }), openSync(to.patch, "w")];
  await git(["diff-tree", "-r", "-M", "--patch", ...trees], { output });
  closeSync(output);
  for (const row of lineCountsIn(namesIn(await git(["diff-tree", "-r", "-M", "-z", "--numstat", ...trees]))))
    counts.set(row.name, row);
  return counts;
}

/** A folder's name ends in a slash, because a file may have taken its place. */
const nameIn = ({ name, kind }: Change) => (kind === "file" ? name : `${name}/`);

function outlineOf(
  found: Changes,
  counts: Counts,
  autorun: AutorunReview,
  bounds: InPlaceBounds,
  versions: string,
): Outline {
  const others = withRenames(found.changes, counts).map((change) => {
    const { name, kind, from, before, after, isUnsure } = change;
    const earlier = versionsOf(change, versions);
    const remarks = [
      kind === "file" &&
        !counts.has(name) &&
        "Its content isn't shown: it is the same, unreadable, or too much to compare.",
      kind === "history" && "Git can no longer read the checkout's history.",
      isUnsure && "It changed while the task's commands ran, by them or by you. Undo asks about it.",
      earlier && `Earlier versions, which may have your edits, are in ${earlier}.`,
    ];
    const [oldMode = "", newMode = ""] = [before, after].map((mode) => (mode ? mode.toString(8) : ""));
    const status = from ? Status.RENAMED : !after ? Status.DELETED : before ? Status.CHANGED : Status.ADDED;
    const names = { name: nameIn(change), ...(from && { oldName: from.name }) };
    return { ...names, status, oldMode, newMode, remarks: remarks.flatMap((remark) => remark || []) };
  });
  return { others, autorun: autorun.rows, notes: notesOn(found, bounds, versions) };
}

function listOf(found: Changes, counts: Counts, bounds: InPlaceBounds, versions: string) {
  const changes = withRenames(found.changes, counts);
  const rowOf = (change: (typeof changes)[number]) => {
    const { name, kind, from, before, after } = change;
    const { added = 0, removed = 0 } = counts.get(name) ?? {};
    const earlier = versionsOf(change, versions);
    const modes = [before, after].map((mode) => (mode & 0o7777).toString(8));
    const remarks = [
      added + removed > 0 && `+${added} -${removed}`,
      before && after && before !== after && `mode ${modes.join(" to ")}`,
      earlier && `(earlier versions, which may have your edits, are in ${earlier})`,
    ];
    const verb = from ? "renamed" : !after ? "deleted" : before ? "changed" : "added  ";
    const names = (from ? `${shown(from.name)} -> ` : "") + shown(name) + (kind === "folder" ? "/" : "");
    return [`  ${verb}`, names, ...remarks].filter(Boolean).join("  ");
  };
  const section = (title: string, isUnsure: boolean) => {
    const rows = changes.filter((change) => change.isUnsure === isUnsure).map(rowOf);
    return rows.length > 0 && [title, ...rows].join("\n");
  };
  const paragraphs = [
    section(`Changed by the task in ${bounds.top}:`, false),
    section("Changed while the task's commands ran, by them or by you. Undo asks about these:", true),
    ...notesOn(found, bounds, versions),
  ];
  return paragraphs.flatMap((paragraph) => (paragraph ? `${paragraph}\n\n` : [])).join("");
}

function notesOn(
  { lostCaches, movedBranches, isIncomplete }: Changes,
  bounds: InPlaceBounds,
  versions: string,
): string[] {
  const unsaved = [...bounds.areas].flatMap(([name, area]) => (area === "unsaved" ? [shown(name) || "."] : []));
  const notes = [
    lostCaches.length > 0 && `Removed, and left for your tools to make again: ${firstFew(lostCaches.map(shown))}.`,
    movedBranches.length > 0 && `Undo doesn't move branches back. Before the task, ${firstFew(movedBranches)}.`,
    unsaved.length > 0 && `As you approved, changes in these aren't listed or undone: ${firstFew(unsaved)}.`,
    hasUndoneVersions(versions) && `What you undid before you sent the task back is kept in ${versions}.`,
    isIncomplete && "The folder now has too many files for all the new ones to be listed.",
  ];
  return notes.flatMap((note) => note || []);
}

/** Quotes a name that has control characters, so that a line break can't make it look like two rows. */
const shown = (name: Name) => (/\p{Cc}/u.test(asText(name)) ? JSON.stringify(asText(name)) : asText(name));
