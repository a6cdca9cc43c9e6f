/**
 * Saves the listings of a large workspace for the next keeper, which then lists only the folders that have changed. A
 * listing is used only while its folder has the same inode and change time, so a stale file costs time but gives no
 * wrong answer.
 */
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, statfsSync, statSync } from "node:fs";
import { join, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { writePrivateFile } from "../../../common/atomic-write.ts";
import { removeSync } from "../../processes/remove.ts";
import type { Finding, KnownListing } from "./folder-listing.ts";

const MAX_FILES = 16;
/** ext4, XFS, Btrfs, ZFS, F2FS and tmpfs, as Linux's `statfs` names them. */
const KEEP_CHANGE_TIMES = [0xef53, 0x58465342, 0x9123683e, 0x2fc12fc1, 0xf2f52010, 0x01021994];

/** The folder's path is relative to the workspace, and its children are given by name. */
type Row = [folder: string, changedAt: number, inode: number, entries: number, children: string[], findings: Finding[]];

export class SavedListings {
  readonly #folder: string;
  readonly #file: string;
  readonly #root: string;

  /** `folder` is in the daemon's state. `search` is everything else that decides what a listing of `root` finds. */
  constructor(folder: string, root: string, search: unknown) {
    // Another version of this program may look for other names.
    const { ino, ctimeMs } = statSync(fileURLToPath(import.meta.url));
    const key = JSON.stringify([root, search, ino, ctimeMs]);
    this.#folder = folder;
    this.#file = join(folder, createHash("sha256").update(key).digest("hex").slice(0, 32));
    this.#root = root;
  }

  load(): Map<string, KnownListing> {
    const listings = new Map<string, KnownListing>();
    try {
      const { device, rows }: { device: number; rows: Row[] } = JSON.parse(readFileSync(this.#file, "utf8"));
      for (const [rest, changedAt, inode, entries, names, findings] of rows) {
        const folder = this.#root + rest;
        const children = names.map((name) => folder + sep + name);
        listings.set(folder, { findings, children, entries, changedAt, inode, device });
      }
    } catch {
      // There is no such file, or it is damaged. The folders are listed again.
    }
    return listings;
  }

  save(listings: Map<string, KnownListing>): void {
    try {
      if (!keepsChangeTimes(this.#root)) return;
      const device = statSync(this.#root).dev;
      const rows: Row[] = [];
      for (const [folder, { changedAt, inode, entries, children, findings, ...listing }] of listings) {
        // Another kind of disk may be mounted inside the workspace.
        if (listing.device !== device) continue;
        const names = children.map((child) => child.slice(folder.length + 1));
        rows.push([folder.slice(this.#root.length), changedAt, inode, entries, names, findings]);
      }
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      this.#makeRoom();
      writePrivateFile(this.#file, JSON.stringify({ device, rows }));
    } catch {
      // The disk may be full. The next keeper then lists the folders again.
    }
  }

  #makeRoom(): void {
    const newestFirst = readdirSync(this.#folder)
      .map((name) => ({ path: join(this.#folder, name), savedAt: statSync(join(this.#folder, name)).mtimeMs }))
      .sort((a, b) => b.savedAt - a.savedAt);
    for (const { path } of newestFirst.slice(MAX_FILES - 1)) removeSync(path, { force: true });
  }
}

/** On FAT and some network disks, a folder can change and keep its time. A saved listing would miss that for ever. */
function keepsChangeTimes(folder: string): boolean {
  const { type } = statfsSync(folder);
  if (process.platform === "linux") return KEEP_CHANGE_TIMES.includes(type);
  // macOS has no fixed numbers for these, but its own disk is always APFS.
  return process.platform === "darwin" && type === statfsSync("/").type;
}
