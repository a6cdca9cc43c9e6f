/**
 * Decides whether a job used up the space that a disk has lost. No system records that. A process's counters don't say
 * which disk it wrote to, and a file doesn't say who wrote it, so both kinds of evidence are needed. If in doubt, the
 * job keeps running, and is judged again if the disk loses more.
 */
import { resolve } from "node:path";
import { textOf } from "../policy/small-file.ts";
import { numberIn, readSystemFile } from "../processes/system-files.ts";
import { type Disk, type Room, roomOn } from "./disks.ts";
import { filesOpenForWriting, type OpenFile } from "./open-files.ts";
import { recentFiles } from "./recent-files.ts";
import { sum } from "./usage.ts";

/** A job is the cause if it wrote this much of what the disk lost. */
const GUILTY_SHARE = 1 / 4;
/** A job that has sent this many times what the disk lost was sending it elsewhere, such as down a pipe. */
const TOO_MUCH_SENT = 8;
/** File times come from a clock that lags a little. */
const CLOCK_LAG_MS = 20;
const BLOCK_BYTES = 4096;
const MAX_SCRIPTS = 20;
/** These take space or make files without writing, so no counter shows them. */
const UNCOUNTED = { bytes: /fallocate|mkfile|fsutil/, files: /\b(touch|mkdir|mktemp)\b|>\s*[^\s;&|]*\$/ };

export interface Suspect {
  line: string;
  cwd: string;
}

/** What a job's processes have written, those that have ended included. */
interface Counters {
  /** Bytes to real disks. */
  stored: number;
  /** Bytes to anything, pipes included. It is all that Linux counts for a disk in memory. */
  sent: number;
  writes: number;
}

/** A disk and a job at one moment. */
export interface Sample {
  at: number;
  room: Room;
  /** Undefined where no process has counters to read. */
  counters: Counters | undefined;
  open: OpenFile[];
}

export function firstSample(room: Room): Sample {
  return { at: Date.now(), room, counters: { stored: 0, sent: 0, writes: 0 }, open: [] };
}

/**
 * Free space is read last. With an older figure, the next sample would show a loss whose writes this one has already
 * counted.
 */
export function takeSample(disk: Disk, pids: number[]): Sample | undefined {
  const at = Date.now();
  const texts = pids.map((pid) => readSystemFile(`/proc/${pid}/io`)).filter(Boolean);
  const total = (name: string) => sum(texts.map((text) => numberIn(text, name) ?? 0));
  const counters = { stored: total("write_bytes"), sent: total("wchar"), writes: total("syscw") };
  const open = filesOpenForWriting(pids).filter((file) => file.device === disk.device);
  const room = roomOn(disk);
  return room && { at, room, counters: texts.length > 0 ? counters : undefined, open };
}

/** `ranOut` is for a job that has ended for want of space. */
export async function isToBlame(
  suspect: Suspect & { ranOut: boolean },
  { folders, device }: Disk,
  [before, now]: [Sample, Sample],
  unit: "bytes" | "files",
): Promise<boolean> {
  const lost =
    unit === "bytes" ? before.room.freeBytes - now.room.freeBytes : before.room.freeFiles - now.room.freeFiles;
  const enough = lost * GUILTY_SHARE;
  const since = before.at - CLOCK_LAG_MS;
  const counted = (name: keyof Counters) => (now.counters?.[name] ?? 0) - (before.counters?.[name] ?? 0);
  const stored = unit === "bytes" && now.room.countsWrites && counted("stored") >= enough;
  const sent = unit === "bytes" && !now.room.countsWrites && counted("sent") >= enough;

  const growthOf = ({ inode, bytes, bornAt, changedAt }: OpenFile) => {
    const earlier = before.open.find((file) => file.inode === inode)?.bytes;
    if (earlier !== undefined) return bytes - earlier;
    return bornAt >= since || (changedAt >= since && (stored || sent)) ? bytes : 0;
  };
  if (unit === "bytes" && sum(now.open.map(growthOf)) >= enough) return true;

  // Without counters, as on macOS and Windows, the files alone decide.
  const isUncounted =
    (!now.counters && (process.platform !== "linux" || suspect.ranOut)) || mentions(suspect, UNCOUNTED[unit]);
  const hasWritten = stored || (sent && counted("sent") <= lost * TOO_MUCH_SENT);
  // The smallest file takes a whole block.
  const enoughFiles = unit === "bytes" ? enough / BLOCK_BYTES : enough;
  const hasWrittenOften = counted("writes") >= enoughFiles;
  if (!isUncounted && !hasWritten && !hasWrittenOften) return false;

  const recent = await recentFiles(folders, device, since);
  if (hasWrittenOften && recent.files >= enoughFiles) return true;
  return ((isUncounted || hasWritten) && recent[unit] >= enough) || (hasWritten && !recent.isComplete);
}

/** Looks in the command, and in the scripts that it names. */
function mentions({ line, cwd }: Suspect, pattern: RegExp): boolean {
  const scripts = line.split(/[\s;&|'"()<>]+/, MAX_SCRIPTS);
  return pattern.test(line) || scripts.some((word) => pattern.test(textOf(resolve(cwd, word))));
}
