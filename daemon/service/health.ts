import { existsSync } from "node:fs";
import { messageOf, Problem } from "../../common/problem.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import type { LinkNote } from "../link/note.ts";
import { waitFor } from "../processes/wait-for.ts";
import { serviceFor } from "./choose.ts";
import { lastLogLines } from "./log-file.ts";
import { readServiceRecord } from "./record.ts";
import { runningDaemon } from "./running.ts";

const LINK_TIMEOUT_MS = 30_000;
const MAX_STARTS = 3;

/** Waits until a daemon other than `formerPid` has linked to the brain. Otherwise throws with the reason. */
export async function untilLinked(
  paths: StatePaths,
  formerPid: number | undefined,
  timeoutMs = LINK_TIMEOUT_MS,
): Promise<LinkNote & { linked: true }> {
  const seen = new Set<number>();
  let note: LinkNote | undefined;
  await waitFor(() => {
    const daemon = runningDaemon(paths);
    note = daemon?.pid === formerPid ? undefined : daemon?.note;
    if (note) seen.add(note.pid);
    return note?.linked || seen.size >= MAX_STARTS;
  }, timeoutMs);
  if (note?.linked) return note;
  if (note && seen.size < MAX_STARTS)
    throw new Problem(`The daemon runs, but the brain hasn't seen it.\n${note.problem}`);
  throw new Problem(["The daemon doesn't stay running.", ...lastLogLines(paths.log, 3)].join("\n"));
}

/** The installed service's title and problems. Undefined if no service is installed. */
export async function serviceHealth(paths: StatePaths): Promise<{ title: string; flaws: string[] } | undefined> {
  if (!existsSync(paths.service)) return undefined;
  const service = serviceFor(paths);
  try {
    const missing = [...(readServiceRecord(paths)?.program ?? []), service.path].filter((path) => !existsSync(path));
    const breaks = missing.map(
      (path) => `It can't start, because ${path} is gone. Run \`farhand-daemon install\` to repair it.`,
    );
    return { title: service.title, flaws: [...breaks, ...(await service.flaws())] };
  } catch (error) {
    return { title: service.title, flaws: [messageOf(error)] };
  }
}
