/**
 * Rebuilds past requests from the log alone, with the prompt and tools that were in force then. No model is called and
 * no job runs.
 */
import { messageOf } from "../../common/problem.ts";
import type { ModelRequest } from "../models/model.ts";
import type { Logged, View } from "../sessions/events.ts";
import { DamagedLog, eventRows, findEvent, parseEvent, readLog, windowStartAt } from "../sessions/log.ts";
import type { Session } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db } from "../store/store.ts";
import { summaryRequest } from "./compaction.ts";
import { hashOf, project } from "./project.ts";

const REPLAY_PAGE = 100;

/** The view recorded in a reply, or in a failed attempt at one. */
export function viewOf(event: Logged): (View & { requestHash: string }) | undefined {
  return event.kind === "reply" ? event : event.kind === "failure" ? event.request : undefined;
}

const recordedHash = (event: Logged) => (event.kind === "summary" ? event : viewOf(event))?.requestHash;

/** `window` is as it was just before the event. */
function requestBefore(window: readonly Logged[], event: Logged): ModelRequest {
  if (event.kind === "summary") return summaryRequest(window, event);
  const [setup, view] = [window.findLast((earlier) => earlier.kind === "setup"), viewOf(event)];
  if (!setup || !view) throw new DamagedLog(`The log has no prompt for event ${event.seq}.`);
  return project(window, setup, view);
}

/** Rebuilds a step's request. `seq` is the event that records the step's model call. */
export async function rebuildStep(db: Db, session: Session, seq: number) {
  const gone = new Rejection("not_found", `Step ${seq} of ${session.id} is past retention, and can't be rebuilt.`);
  if (seq <= session.prunedSeq) throw gone;
  const event = await findEvent(db, session.id, seq);
  const requestHash = event && recordedHash(event);
  if (!event || !requestHash) {
    throw new Rejection(
      "not_found",
      `Event ${seq} of ${session.id} is no model call. \`farhand session show ${session.id}\` marks those that are.`,
    );
  }
  const start = await windowStartAt(db, session, seq);
  if (start === undefined) throw gone;
  const window = await readLog(db, session.id, start, seq - 1);
  const request = requestBefore(window, event);
  return { event, window, start, request, requestHash, matches: hashOf(request) === requestHash };
}

export interface ReplayPage {
  matched: number;
  /** Steps whose window has been pruned. */
  pruned: number;
  mismatches: { seq: number; problem: string }[];
  next?: number;
}

/** Checks the next steps after event `after` against the hashes that were recorded when their requests were sent. */
export async function replay(db: Db, session: Session, after: number): Promise<ReplayPage> {
  const rows = await eventRows(db, session.id)
    .where("seq", ">", after)
    .where("kind", "in", ["reply", "summary", "failure"])
    .orderBy("seq")
    .limit(REPLAY_PAGE)
    .execute();
  const page: ReplayPage = { matched: 0, pruned: 0, mismatches: [], next: rows[REPLAY_PAGE - 1]?.seq };
  let read = { start: -1, window: [] as Logged[] };
  for (const row of rows) {
    // A window may be large, and SQLite answers without yielding.
    await new Promise(setImmediate);
    try {
      const event = parseEvent(row);
      if (!event) throw new DamagedLog("It is damaged.");
      if (!recordedHash(event)) continue;
      const start = await windowStartAt(db, session, row.seq);
      if (start === undefined) {
        page.pruned++;
        continue;
      }
      const known = start === read.start ? read.window : [];
      read = { start, window: [...known, ...(await readLog(db, session.id, start + known.length, row.seq - 1))] };
      if (hashOf(requestBefore(read.window, event)) === recordedHash(event)) page.matched++;
      else
        page.mismatches.push({ seq: row.seq, problem: "Its request rebuilds differently from the one that was sent." });
    } catch (error) {
      if (!(error instanceof DamagedLog)) throw error;
      page.mismatches.push({ seq: row.seq, problem: messageOf(error) });
    }
  }
  return page;
}
