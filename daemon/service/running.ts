import { existsSync } from "node:fs";
import { tryLock } from "../../common/lock.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { type LinkNote, readLinkNote } from "../link/note.ts";

/** The daemon that holds this home's lock, if any. `note` is missing just after it starts. */
export function runningDaemon(paths: StatePaths): { pid?: number; note?: LinkNote } | undefined {
  const lock = existsSync(paths.lock) ? tryLock(paths.lock) : undefined;
  if (lock && !lock.held) return { pid: lock.holderPid, note: readLinkNote(paths.linkNote, lock.holderPid) };
  lock?.release();
  return undefined;
}
