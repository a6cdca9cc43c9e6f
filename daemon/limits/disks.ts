/** The disks that a job can write to, and the room on them. */
import { statfsSync, statSync } from "node:fs";
import { contains } from "../policy/real-path.ts";
import { type WritableMount, writableMounts } from "./mount-table.ts";
import { unlessGone } from "./open-files.ts";

const MOUNTS_FRESH_MS = 2000;
const MAX_DISKS = 32;
/** File systems whose writes Linux doesn't count for each process: tmpfs, ZFS and FUSE, as `statfs` names them. */
const COUNT_NO_WRITES = [0x01021994, 0x2fc12fc1, 0x65735546];

export interface Disk {
  device: number;
  /** The first of `folders`. */
  path: string;
  folders: string[];
}

export interface Room {
  sizeBytes: number;
  freeBytes: number;
  /** Both are infinite where the file system doesn't count its files. */
  mostFiles: number;
  freeFiles: number;
  /** Whether Linux counts what each process stores there. */
  countsWrites: boolean;
}

let mounts: { at: number; local: WritableMount[] } | undefined;

/** Includes the local disks that are mounted inside the folders. */
export function disksOf(folders: string[]): Disk[] {
  if (!mounts || performance.now() - mounts.at > MOUNTS_FRESH_MS) {
    const isLocal = ({ type, source }: WritableMount) => ["tmpfs", "zfs"].includes(type) || source.startsWith("/dev/");
    mounts = { at: performance.now(), local: writableMounts("self").filter(isLocal) };
  }
  const inside = mounts.local.filter((mount) => folders.some((path) => contains(path, mount.path)));
  const disks = new Map<number, Disk>();
  for (const folder of [...folders, ...inside.map(({ path }) => path)]) {
    const device = unlessGone(() => statSync(folder).dev);
    if (device === undefined) continue;
    const disk = disks.get(device) ?? { device, path: folder, folders: [] };
    disk.folders.push(folder);
    disks.set(device, disk);
  }
  return [...disks.values()].slice(0, MAX_DISKS);
}

export function roomOn({ folders }: Disk): Room | undefined {
  // The job may have removed some of the folders.
  for (const path of folders) {
    const stats = unlessGone(() => statfsSync(path));
    if (!stats?.blocks) continue;
    const { bsize, blocks, bavail, files, ffree, type } = stats;
    return {
      sizeBytes: blocks * bsize,
      freeBytes: bavail * bsize,
      mostFiles: files || Infinity,
      freeFiles: files ? ffree : Infinity,
      countsWrites: !COUNT_NO_WRITES.includes(type),
    };
  }
  return undefined;
}
