/** Notices when a disk that one job can write to is short of room and losing more, and asks whether that job is the cause. */
import { firstSample, isToBlame, type Sample, type Suspect, takeSample } from "./disk-blame.ts";
import { type Disk, disksOf, type Room, roomOn } from "./disks.ts";
import { keptFree, type Limits, MB } from "./limits.ts";
import type { FilledDisk } from "./reasons.ts";

/** What a job may take of a disk that is already short of room, so that a commit or a clean-up still works. */
const ALLOWANCE = { leastBytes: MB, mostBytes: 16 * MB, files: 32 };
const MOST_FILES_KEPT_FREE = 10_000;
/**
 * The baseline sample is renewed after this long, so that a job isn't blamed for what it wrote long before a disk ran
 * short.
 */
const SAMPLE_LIFE_MS = 30_000;
/**
 * A loss is judged repeatedly for this long, because a process that has ended shows in no counter until its parent has
 * reaped it.
 */
const JUDGING_MS = 3000;

export class DiskWatch {
  /** When each disk's present loss was first judged. */
  readonly #judgedSince = new Map<Disk, number>();
  readonly #samples = new Map<Disk, Sample>();
  readonly #suspect: Suspect;
  #latest: Promise<FilledDisk | undefined> | undefined;

  /** Construct it before the command starts. */
  constructor(folders: string[], suspect: Suspect) {
    this.#suspect = suspect;
    for (const disk of disksOf(folders)) {
      const room = roomOn(disk);
      if (room) this.#samples.set(disk, firstSample(room));
    }
  }

  /** Asks for the job's processes only if a disk's room has changed. `ranOut` is for a job that has ended for want of space. */
  check(limits: Limits, processes: () => number[], ranOut = false): Promise<FilledDisk | undefined> {
    // Checks are chained. A job may end during one, and its final check must then get that verdict.
    const earlier = this.#latest?.catch(() => undefined) ?? Promise.resolve(undefined);
    this.#latest = earlier.then((filled) => filled ?? this.#compare(limits, processes, ranOut));
    return this.#latest;
  }

  async #compare(limits: Limits, processes: () => number[], ranOut: boolean): Promise<FilledDisk | undefined> {
    for (const [disk, before] of this.#samples) {
      const room = roomOn(disk);
      if (!room || !lossSince(before, room, limits).needsSample) continue;
      const now = takeSample(disk, processes());
      if (!now) continue;
      const { ofBytes, ofFiles, keptBytes } = lossSince(before, now.room, limits);
      const blames = (unit: "bytes" | "files") => isToBlame({ ...this.#suspect, ranOut }, disk, [before, now], unit);
      const filled = { path: disk.path, freeBytes: now.room.freeBytes, keptBytes };
      if (ofBytes && (await blames("bytes"))) return { ...filled, ofFiles: false };
      if (ofFiles && (await blames("files"))) return { ...filled, ofFiles: true };
      const since = this.#judgedSince.get(disk) ?? now.at;
      if ((ofBytes || ofFiles) && now.at - since < JUDGING_MS) this.#judgedSince.set(disk, since);
      else {
        this.#judgedSince.delete(disk);
        this.#samples.set(disk, now);
      }
    }
    return undefined;
  }
}

/** `ofBytes` and `ofFiles` say that the disk is short of those, and has lost more than a job's allowance. */
function lossSince(before: Sample, { freeBytes, freeFiles, sizeBytes, mostFiles }: Room, limits: Limits) {
  const keptBytes = keptFree(limits, sizeBytes);
  const [lostBytes, lostFiles] = [before.room.freeBytes - freeBytes, before.room.freeFiles - freeFiles];
  const share = Math.min(ALLOWANCE.mostBytes, keptBytes / 4, before.room.freeBytes / 2);
  const allowance = Math.max(ALLOWANCE.leastBytes, share);
  const lacksBytes = freeBytes < keptBytes;
  const lacksFiles = freeFiles < Math.min(MOST_FILES_KEPT_FREE, mostFiles / 20);
  const ofFiles = lacksFiles && lostFiles >= ALLOWANCE.files;
  const isStale = !lacksBytes && !lacksFiles && Date.now() - before.at > SAMPLE_LIFE_MS;
  const hasMoved = Math.abs(lostBytes) >= allowance || -lostFiles >= MOST_FILES_KEPT_FREE / 10;
  const ofBytes = lacksBytes && lostBytes >= allowance;
  return { keptBytes, ofBytes, ofFiles, needsSample: hasMoved || ofFiles || isStale };
}
