import { lstatSync, readdirSync, readlinkSync, statSync } from "node:fs";

const MAX_DESCRIPTORS = 20_000;
const OWNER_WRITES = 0o200;

export interface OpenFile {
  device: number;
  inode: number;
  bytes: number;
  bornAt: number;
  changedAt: number;
  /** The file was made by memfd_create. It uses memory even if no process has it mapped. */
  isMemory: boolean;
}

/** The regular files that these processes have open for writing, each once, on Linux. Deleted ones are among them. */
export function filesOpenForWriting(pids: number[]): OpenFile[] {
  const files = new Map<string, OpenFile>();
  let looked = 0;
  for (const pid of pids) {
    for (const name of unlessGone(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      if (++looked > MAX_DESCRIPTORS) return [...files.values()];
      const file = unlessGone(() => fileAt(`/proc/${pid}/fd/${name}`));
      if (file) files.set(`${file.device} ${file.inode}`, file);
    }
  }
  return [...files.values()];
}

function fileAt(link: string): OpenFile | undefined {
  const target = readlinkSync(link);
  if (!target.startsWith("/") || !(lstatSync(link).mode & OWNER_WRITES)) return undefined;
  const stats = statSync(link);
  if (!stats.isFile()) return undefined;
  const { dev: device, ino: inode, blocks, birthtimeMs: bornAt, ctimeMs: changedAt } = stats;
  return { device, inode, bytes: blocks * 512, bornAt, changedAt, isMemory: target.startsWith("/memfd:") };
}

export function unlessGone<Result>(look: () => Result): Result | undefined {
  try {
    return look();
  } catch {
    // The file or its process has gone, or is someone else's.
    return undefined;
  }
}
