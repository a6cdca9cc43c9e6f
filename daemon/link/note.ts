/** The link's state, which a running daemon writes to a file for the owner's commands. It has no socket to query. */

import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { isoTime } from "../../common/iso-time.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { RELEASE } from "../../common/versions.ts";

export type LinkState = { linked: true; address: string } | { linked: false; problem: string };

/** An older release's `upgrade` reads the new release's note, so fields may only be added. */
export type LinkNote = LinkState & { pid: number; release: string; isService: boolean; since: string };

export function linkNoteWriter(path: string, isService: boolean): (state: LinkState) => void {
  let last = "";
  return (state) => {
    if (JSON.stringify(state) === last) return;
    last = JSON.stringify(state);
    const note: LinkNote = { ...state, pid: process.pid, release: RELEASE, isService, since: isoTime() };
    try {
      writeFileSync(`${path}.tmp`, JSON.stringify(note));
      renameSync(`${path}.tmp`, path);
    } catch (error) {
      log.warn(`Can't note the link's state for \`status\`: ${messageOf(error)}.`);
    }
  };
}

/** Undefined unless the process `pid` wrote the note. */
export function readLinkNote(path: string, pid: number | undefined): LinkNote | undefined {
  try {
    const note: LinkNote = JSON.parse(readFileSync(path, "utf8"));
    return note.pid === pid ? note : undefined;
  } catch {
    // The daemon is only just starting.
    return undefined;
  }
}
