/**
 * Undoes sealed changes in the owner's folder, or applies them again. Each file is replaced atomically, and a file that
 * is already in the wanted state is skipped. So repeating an interrupted run finishes it.
 */

import { chmodSync, mkdirSync, rmdirSync, utimesSync } from "node:fs";
import { join, resolve } from "node:path";
import { create } from "@bufbuild/protobuf";
import { renameOver, writePrivateFile } from "../../../common/atomic-write.ts";
import { type InPlaceMove, type InPlaceMoved, InPlaceMovedSchema } from "../../../common/gen/farhand/v1/in_place_pb.ts";
import { codeOf, messageOf, Problem } from "../../../common/problem.ts";
import { readBounds } from "../../policy/in-place-bounds.ts";
import { relativeName } from "../../policy/real-path.ts";
import { removeSync } from "../../processes/remove.ts";
import { copyBetween, copyEntry, fileAt, hasPlainWay } from "../copy.ts";
import { asText, type Name, nameOf, parentOf, pathOf, statOf } from "../file-names.ts";
import { gitIn, succeeds } from "../git.ts";
import { syncFile } from "../portable-files.ts";
import { scratchFolder } from "../raw-git.ts";
import { type FileFinder, finderAmong } from "../spellings.ts";
import { type Change, type Changes, isSameEntry } from "./changes.ts";
import { restoreGitHistory } from "./git-history.ts";
import { putInForce } from "./held.ts";
import { inPlaceFiles, isFileMode, stampOf } from "./history.ts";
import { readSealed } from "./review.ts";
import { childOf, entryAt, foldersAbove, isWithin, makeWay, treeOf } from "./walk.ts";

const MAX_NAMED = 20;
const MAX_NAME_LENGTH = 300;
/** The temporary file's name is fixed, so that the run after a crash finds any leftover. */
const DRAFT = ".farhand-undo.tmp";

type Side = "before" | "after";

interface Move extends Record<Side, string> {
  top: string;
  own: string;
  from: Side;
  to: Side;
  find: FileFinder;
  /** The implied changes of folders, by name. */
  folders: Map<Name, Change>;
  /** The modes of folders that the move created or made writable. They are set last, because they may be read-only. */
  modes: Map<Name, number>;
}

export async function moveInPlace({ undo, paths }: InPlaceMove, top: string, own: string): Promise<InPlaceMoved> {
  const stored = inPlaceFiles(own);
  const sealed = readSealed(own);
  if (!sealed) throw new Problem("The task's checkpoint is gone from the machine.");
  const { changes } = sealed;
  const named = paths.map((path) => nameOf(relativeName(top, resolve(top, path))));
  const stray = named.findIndex((folder) => !changes.some(({ name }) => isWithin(name, folder)));
  if (stray >= 0) {
    throw new Problem(
      `${paths[stray]} is not among the task's changes, so nothing was changed.`,
      `Give a full path, or one relative to ${top}.`,
    );
  }
  const goal = undo ? "out" : "in";
  const isChosen = ({ name, isUnsure, state }: Change) =>
    named.length > 0 ? named.some((folder) => isWithin(name, folder)) : !undo || !isUnsure || state === "moving";
  const due = changes.filter(({ state }) => state !== goal);
  const chosen = new Map(due.filter(isChosen).map((change) => [change, change.state]));
  const record = () => writePrivateFile(stored.changes, JSON.stringify(sealed satisfies Changes));
  for (const change of chosen.keys()) change.state = "moving";
  record();

  const [from, to]: [Side, Side] = undo ? ["after", "before"] : ["before", "after"];
  const move = {
    ...stored,
    top,
    own,
    from,
    to,
    find: finderAmong(changes.map(({ name }) => name)),
    folders: new Map(sealed.folders.map((folder) => [folder.name, folder])),
    modes: new Map<Name, number>(),
  };
  const [moved, conflicting, failed]: [string[], string[], string[]] = [[], [], []];
  // Removals come early, because a folder may take a file's place, or the other way round.
  const rank = (change: Change) => (change.kind === "folder" && change[from] && change[to] ? 0 : change[to] ? 2 : 1);
  for (const [change, state] of [...chosen].sort(([a], [b]) => rank(a) - rank(b))) {
    change.state = state;
    try {
      const isDone = await moveOne(change, move, undo && named.includes(change.name));
      if (isDone) change.state = goal;
      (isDone ? moved : conflicting).push(asText(change.name));
    } catch (error) {
      failed.push(`${asText(change.name)} (${codeOf(error) ?? messageOf(error)})`);
    }
  }
  for (const [name, mode] of move.modes) if (statOf(top, name)?.isDirectory()) chmodSync(pathOf(top, name), mode);
  const isAccepting = !undo && named.length === 0 && changes.every(({ state }) => state === "in");
  const { inForce = [], stillHeld = [] } = isAccepting ? putInForce(top, own, sealed) : {};
  record();

  const unsure = due.filter((change) => change.isUnsure && undo && !chosen.has(change)).map(({ name }) => asText(name));
  const files = (names: string[]) => ({
    count: names.length,
    names: names.slice(0, MAX_NAMED).map((name) => name.slice(0, MAX_NAME_LENGTH)),
  });
  return create(InPlaceMovedSchema, {
    ...{ moved: files(moved), unsure: files(unsure), conflicting: files(conflicting), failed: files(failed) },
    ...{ inForce: files(inForce), stillHeld: files(stillHeld) },
    // While the checkpoint has the only earlier version of a file, the changes must not count as undone.
    filesIn: changes.filter(({ state, isUnsure, before }) => state !== "out" && (!isUnsure || before)).length,
    filesOut: changes.filter(({ state }) => state !== "in").length,
  });
}

/**
 * Returns false on a conflict. With `insists`, a file with conflicting later edits is reverted anyway, and its current
 * version is kept for a later apply.
 */
async function moveOne(change: Change, move: Move, insists: boolean): Promise<boolean> {
  const { name, kind } = change;
  const { top, from, to } = move;
  if (kind === "history") return moveHistory(move);
  if (!hasPlainWay(top, name)) return !change[to];
  for (const folder of foldersAbove(name)) openIfReadOnly(folder, move);
  removeSync(pathOf(top, childOf(parentOf(name), DRAFT)), { recursive: true, force: true });
  if (kind !== "file") return kind === "folder" ? moveFolder(change, move) : moveCache(change, move);

  const now = fileAt(top, name);
  // On a case-insensitive disk, the file there may belong to another change: `foo` after a rename of `Foo`.
  if (now && !move.find(top, name)) return !change[to];
  // Sealing doesn't copy large files.
  if (from === "after" && now && stampOf(now) === change.stamp && !fileAt(move.after, name))
    copyBetween(top, move.after, name);
  const isAs = (side: Side) => (change[side] ? now !== undefined && isSameEntry(top, move[side], name) : !now);
  if (isAs(to)) {
    if (!now) removeEmptied(name, move);
    return true;
  }
  let source = isAs(from) ? move[to] : await merged(change, move);
  if (!source && insists) {
    change.hasLaterEdits = true;
    makeWay(move.after, name);
    copyBetween(top, move.after, name);
    source = move.before;
    change.after = now?.mode ?? 0;
  }
  if (!source) return false;
  if (change[to]) return put(source, name, move);
  removeSync(pathOf(top, name));
  removeEmptied(name, move);
  return true;
}

/** A tree that has the owner's present file with the change merged into it. Undefined if they conflict. */
async function merged({ name, before, after }: Change, move: Move): Promise<string | undefined> {
  const trees = { now: move.top, base: move[move.from], wanted: move[move.to] };
  const [now, base, wanted] = Object.values(trees).map((tree) => fileAt(tree, name));
  if (!isFileMode(before) || !isFileMode(after) || !now?.isFile() || !base?.isFile() || !wanted?.isFile()) return;
  const folder = scratchFolder();
  for (const [role, tree] of Object.entries(trees)) {
    copyEntry(pathOf(tree, name), join(folder, role), now);
    chmodSync(join(folder, role), 0o600);
  }
  if (!(await succeeds(gitIn(folder)(["merge-file", "--quiet", ...Object.keys(trees)])))) return undefined;
  const latest = fileAt(move.top, name);
  if (!latest || stampOf(latest) !== stampOf(now)) return undefined;
  const tree = scratchFolder();
  mkdirSync(pathOf(tree, parentOf(name)), { recursive: true });
  renameOver(join(folder, "now"), pathOf(tree, name));
  chmodSync(pathOf(tree, name), (base.mode === wanted.mode ? now : wanted).mode & 0o7777);
  return tree;
}

function put(source: string, name: Name, move: Move): boolean {
  const { top } = move;
  const stats = fileAt(source, name);
  if (!stats) throw new Problem("its copy is missing");
  if (statOf(top, name)?.isDirectory() && !removeIfEmpty(top, name)) return false;
  makeFoldersAbove(name, move);
  const draft = pathOf(top, childOf(parentOf(name), DRAFT));
  try {
    copyEntry(pathOf(source, name), draft, stats);
    if (stats.isFile()) {
      // On Windows a copy keeps the old time, and a build tool would take the undone version's output for up to date.
      utimesSync(draft, new Date(), new Date());
      syncFile(draft);
    }
    renameOver(draft, pathOf(top, name));
  } catch (error) {
    removeSync(draft, { force: true });
    throw error;
  }
  return true;
}

function moveFolder(change: Change, move: Move): boolean {
  const { top, from, to } = move;
  const { name } = change;
  const now = statOf(top, name);
  if (!change[to]) {
    if (now?.isDirectory() && removeIfEmpty(top, name)) removeEmptied(name, move);
    return true;
  }
  if (now && now.mode !== change[from]) return now.isDirectory() && (!change[from] || now.mode === change[to]);
  makeFoldersAbove(name, move);
  if (!now) mkdirSync(pathOf(top, name));
  chmodSync(pathOf(top, name), change[to] & 0o7777);
  return true;
}

/** A cache is restored only if nothing has recreated it. It is never removed. */
function moveCache({ name }: Change, move: Move): boolean {
  const { top, before, to } = move;
  const saved = entryAt(before, name);
  if (to === "after" || !saved || statOf(top, name)) return true;
  makeFoldersAbove(name, move);
  const draft = childOf(parentOf(name), DRAFT);
  for (const { name: inner, stats } of treeOf(before, saved)) {
    const path = pathOf(top, draft + inner.slice(name.length));
    if (stats.isDirectory()) mkdirSync(path);
    else copyEntry(pathOf(before, inner), path, stats);
  }
  renameOver(pathOf(top, draft), pathOf(top, name));
  return true;
}

/** Undo repairs a damaged repository. Apply does nothing, so that it doesn't damage the repository again. */
function moveHistory({ own, to }: Move): boolean {
  const gitFolder = readBounds(own)?.gitFolder;
  if (to === "before" && gitFolder) restoreGitHistory(own, gitFolder);
  return true;
}

function openIfReadOnly(folder: Name, { top, modes }: Move): void {
  const stats = statOf(top, folder);
  if (!stats?.isDirectory() || stats.mode & 0o200 || stats.uid !== process.getuid?.()) return;
  modes.set(folder, stats.mode & 0o7777);
  chmodSync(pathOf(top, folder), stats.mode | 0o200);
}

function makeFoldersAbove(name: Name, { top, to, folders, modes }: Move): void {
  for (const folder of foldersAbove(name).filter((folder) => !statOf(top, folder))) {
    mkdirSync(pathOf(top, folder));
    const mode = folders.get(folder)?.[to];
    if (!mode) continue;
    chmodSync(pathOf(top, folder), (mode & 0o7777) | 0o700);
    modes.set(folder, mode & 0o7777);
  }
}

/** Removes the folders above a name that came with the change and are now empty. */
function removeEmptied(name: Name, { top, to, folders }: Move): void {
  for (const folder of foldersAbove(name).reverse()) {
    if (folders.get(folder)?.[to] !== 0 || !removeIfEmpty(top, folder)) return;
  }
}

function removeIfEmpty(top: string, folder: Name): boolean {
  try {
    rmdirSync(pathOf(top, folder));
    return true;
  } catch (error) {
    return codeOf(error) === "ENOENT";
  }
}
