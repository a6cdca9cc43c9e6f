/** Brings the owner's ignored files into a clone, so that dependencies and build caches work with no set-up. */

import {
  chmodSync,
  constants,
  copyFileSync,
  existsSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmdirSync,
  writeFileSync,
} from "node:fs";
import { basename, isAbsolute, join, relative } from "node:path";
import type { FolderOrder } from "../../common/gen/farhand/v1/folder_pb.ts";
import { codeOf, messageOf } from "../../common/problem.ts";
import { addOverlay } from "../policy/overlay-record.ts";
import { contains } from "../policy/real-path.ts";
import { removeSync } from "../processes/remove.ts";
import { isCache } from "./caches.ts";
import { withoutCredentials } from "./clone-settings.ts";
import { copyEntry, hasPlainWay } from "./copy.ts";
import { asText, firstFew, type Name, parentOf, pathOf, statOf } from "./file-names.ts";
import type { IsHidden } from "./hidden.ts";
import { makeLink } from "./portable-files.ts";

/** A folder within these limits is copied. A copy behaves exactly like the original, which an overlay doesn't. */
const SMALL = { entries: 5000, bytes: 256 * 2 ** 20 };
const MOST_COPIED = { entries: 300_000, bytes: 2 * 2 ** 30 };
const MAX_OVERLAYS = 32;

type Amount = typeof SMALL;

interface Measured extends Amount {
  /** Ordered from shallowest to deepest. */
  folders: Name[];
  links: Name[];
  /** An overlay can't write to a file of another user or group. */
  hasForeignFile: boolean;
}

interface Trees {
  /** The top of the owner's checkout, and of the clone. */
  from: string;
  to: string;
  isHidden: IsHidden;
}

/**
 * Some folders ignore themselves with their own .gitignore, as uv's environments and pytest's cache do. Git lists their
 * contents. This lists the folder instead, so that it can be recognised. `files` are the files that aren't ignored.
 */
export function withWholeFolders(ignored: Name[], files: Name[]): Name[] {
  const folders = new Set(ignored.filter((name) => name.endsWith("/.gitignore")).map(parentOf));
  for (const file of files) {
    for (let folder = file; folder; folder = parentOf(folder)) folders.delete(folder);
  }
  const outermost = (name: Name) => {
    let found = name;
    for (let folder = name; folder; folder = parentOf(folder)) if (folders.has(folder)) found = folder;
    return found;
  };
  return [...new Set(ignored.map(outermost))];
}

export class IgnoredFiles {
  readonly brought: Name[] = [];
  readonly hidden: Name[] = [];
  /** The links among them, which may lead to other projects. */
  readonly links: Name[] = [];
  readonly #order: FolderOrder;
  readonly #trees: Trees;
  readonly #leftOut = new Map<string, Name[]>();
  readonly #room = { ...MOST_COPIED };
  #overlays = 0;
  #sharesBlocks: boolean | undefined;

  constructor(order: FolderOrder, trees: Trees) {
    this.#order = order;
    this.#trees = trees;
  }

  get notes(): string[] {
    return [...this.#leftOut].map(([cause, names]) => `Not here, because ${cause}: ${firstFew(names.map(asText))}.`);
  }

  bring(name: Name): void {
    const { from, to, isHidden } = this.#trees;
    const stats = statOf(from, name);
    if (!stats || !hasPlainWay(to, name)) return;
    // Git reports a folder that ignores itself as new and empty, so the clone already has an empty one.
    const target = pathOf(to, name);
    if (statOf(to, name)?.isDirectory() && readdirSync(target).length === 0) rmdirSync(target);
    if (statOf(to, name)) return;
    if (isHidden(name, stats.isDirectory())) {
      this.hidden.push(name);
      return;
    }
    try {
      const cause = this.#copyOrOverlay(name, stats.isDirectory());
      if (cause) this.#leaveOut(name, cause);
      else this.brought.push(name);
    } catch (error) {
      if (codeOf(error) === "ENOSPC") throw error;
      removeSync(target, { recursive: true, force: true });
      this.#leaveOut(name, `copying failed (${codeOf(error) ?? messageOf(error)})`);
    }
  }

  /** Returns the reason if it could do neither. */
  #copyOrOverlay(name: Name, isFolder: boolean): string | undefined {
    const isPythonEnvironment = existsSync(pathOf(this.#trees.from, `${name}/pyvenv.cfg`));
    if (isPythonEnvironment && !this.#order.keepsPath)
      return "a Python environment works only at its own path, so make your own";
    let measured = this.#measure(name, SMALL);
    mkdirSync(pathOf(this.#trees.to, parentOf(name)), { recursive: true });
    if (!fits(measured, SMALL) && isFolder && this.#canOverlay(name, measured)) {
      const mayHoldBuilds = !isPythonEnvironment && basename(name) !== "node_modules";
      addOverlay(this.#order.own, this.#overlays++, {
        path: asText(name),
        mayHoldBuilds,
        isCache: isCache(this.#trees.from, name),
      });
      mkdirSync(pathOf(this.#trees.to, name));
    } else {
      if (!fits(measured, SMALL)) measured = this.#measure(name, this.#room);
      if (!fits(measured, this.#room)) return "only 2 GiB or 300,000 ignored files are copied";
      this.#room.entries -= measured.entries;
      this.#room.bytes -= measured.bytes;
      this.#copy(name);
    }
    for (const link of measured.links) this.links.push(link);
    return undefined;
  }

  #leaveOut(name: Name, cause: string): void {
    this.#leftOut.set(cause, [...(this.#leftOut.get(cause) ?? []), name]);
  }

  #canOverlay(name: Name, { hasForeignFile }: Measured): boolean {
    return (
      this.#order.canOverlay && this.#overlays < MAX_OVERLAYS && !hasForeignFile && !asText(name).includes("\ufffd")
    );
  }

  /** Counts entries and bytes, and stops once they exceed the limit. */
  #measure(start: Name, limit: Amount): Measured {
    const { from } = this.#trees;
    const measured: Measured = { entries: 0, bytes: 0, folders: [], links: [], hasForeignFile: false };
    const count = (name: Name) => {
      const stats = statOf(from, name);
      measured.entries++;
      // On macOS a hidden folder can't be listed.
      if (stats?.isDirectory() && !this.#trees.isHidden(name, true)) measured.folders.push(name);
      if (stats?.isSymbolicLink()) measured.links.push(name);
      if (stats?.isFile() && !this.#isFreeToCopy(name)) measured.bytes += stats.size;
      if (stats && (stats.uid !== process.getuid?.() || stats.gid !== process.getgid?.()))
        measured.hasForeignFile = true;
    };
    count(start);
    for (const folder of measured.folders) {
      for (const name of this.#childrenOf(folder)) {
        if (!fits(measured, limit)) return measured;
        count(name);
      }
    }
    return measured;
  }

  /** Whether copies share the original's disk blocks (reflinks). Only the first file is tested. */
  #isFreeToCopy(name: Name): boolean {
    if (this.#sharesBlocks !== undefined) return this.#sharesBlocks;
    const trial = join(this.#order.own, "reflink-trial");
    try {
      copyFileSync(pathOf(this.#trees.from, name), trial, constants.COPYFILE_FICLONE_FORCE);
      this.#sharesBlocks = true;
    } catch {
      this.#sharesBlocks = false;
    }
    removeSync(trial, { force: true });
    return this.#sharesBlocks;
  }

  #childrenOf(folder: Name): Name[] {
    return readdirSync(pathOf(this.#trees.from, folder), "latin1").map((child) => `${folder}/${child}`);
  }

  /** Keeps modification times. The clone's sources are then newer than any build output, so tools rebuild from them. */
  #copy(name: Name): void {
    const { from, to, isHidden } = this.#trees;
    const [source, target] = [pathOf(from, name), pathOf(to, name)];
    const stats = lstatSync(source, { throwIfNoEntry: false });
    if (!stats) return;
    if (isHidden(name, stats.isDirectory())) {
      this.hidden.push(name);
      return;
    }
    if (stats.isFile() && name.endsWith("/.git/config")) {
      writeFileSync(target, withoutCredentials(readFileSync(source, "utf8")), { mode: stats.mode });
    } else if (stats.isDirectory()) {
      mkdirSync(target);
      for (const child of this.#childrenOf(name)) this.#copy(child);
      chmodSync(target, stats.mode);
    } else if (stats.isSymbolicLink() && !this.#order.keepsPath && leadsInto(from, readlinkSync(source))) {
      makeLink(join(to, relative(from, readlinkSync(source))), target, source);
    } else if (stats.isFile() || stats.isSymbolicLink()) {
      copyEntry(source, target, stats);
    } else {
      return;
    }
    lutimesSync(target, stats.atimeMs / 1000, stats.mtimeMs / 1000);
  }
}

const fits = (amount: Amount, limit: Amount) => amount.entries <= limit.entries && amount.bytes <= limit.bytes;
const leadsInto = (top: string, target: string) => isAbsolute(target) && contains(top, target);
