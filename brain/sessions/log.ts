/** Reads a session's log. The **window** is the part since the last compaction, from which the next request is made. */
import { Problem } from "../../common/problem.ts";
import { containsAll } from "../store/search.ts";
import type { Db } from "../store/store.ts";
import { Event, type Logged, PROGRAM_KINDS, wordsOf } from "./events.ts";
import { heldIn } from "./held.ts";
import type { Session } from "./sessions.ts";

const SEARCH_PAGE = 200;
const MAX_SEARCH_PAGES = 25;

export class DamagedLog extends Problem {}

export const eventRows = (db: Db, id: string) =>
  db.selectFrom("events").select(["seq", "at", "body"]).where("sessionId", "=", id);

/** The last events that the model made or was shown, newest first. */
export const latestEventRows = (db: Db, id: string, count: number) =>
  eventRows(db, id).where("kind", "not in", PROGRAM_KINDS).orderBy("seq", "desc").limit(count).execute();

/** The events that this transaction has logged and not yet written. They come after all that are written. */
const heldRows = (db: Db, id: string, after: number, last = Number.POSITIVE_INFINITY) =>
  heldIn(db, id)?.events.filter(({ seq }) => seq > after && seq <= last) ?? [];

/** Returns undefined if the row is damaged. */
export function parseEvent({ seq, body }: { seq: number; body: string }): Logged | undefined {
  try {
    return { ...Event.parse(JSON.parse(body)), seq };
  } catch {
    return undefined;
  }
}

/** The events after `after`, up to `last` if that is given. Throws DamagedLog if any is missing or damaged. */
export async function readLog(db: Db, id: string, after = 0, last?: number): Promise<Logged[]> {
  if (last === after) return [];
  const written = await eventRows(db, id)
    .where("seq", ">", after)
    .$if(last !== undefined, (query) => query.where("seq", "<=", last ?? 0))
    .orderBy("seq")
    .execute();
  const rows = [...written, ...heldRows(db, id, after, last)];
  const count = last === undefined ? rows.length : last - after;
  return Array.from({ length: count }, (_, index) => {
    const [row, seq] = [rows[index], after + index + 1];
    const event = row?.seq === seq ? parseEvent(row) : undefined;
    if (!event) throw new DamagedLog(`Event ${seq} of session ${id} is ${row?.seq === seq ? "damaged" : "missing"}.`);
    return event;
  });
}

/**
 * Reads the session's window. `known` may hold consecutive events from an earlier read. Events never change, so those
 * aren't read again.
 */
export async function readWindow(
  db: Db,
  { id, windowAfter, lastSeq }: Session,
  known: Logged[] = [],
): Promise<Logged[]> {
  const kept = known.filter(({ seq }) => seq > windowAfter && seq <= lastSeq);
  if (kept[0]?.seq !== windowAfter + 1) return readLog(db, id, windowAfter, lastSeq);
  return [...kept, ...(await readLog(db, id, windowAfter + kept.length, lastSeq))];
}

/** What can still be read of a window that may be damaged. */
export async function salvageWindow(db: Db, { id, windowAfter }: Session): Promise<Logged[]> {
  const rows = await eventRows(db, id).where("seq", ">", windowAfter).orderBy("seq").execute();
  return [...rows, ...heldRows(db, id, windowAfter)].flatMap((row) => parseEvent(row) ?? []);
}

export async function findEvent(db: Db, id: string, seq: number): Promise<Logged | undefined> {
  const row = heldRows(db, id, seq - 1, seq)[0] ?? (await eventRows(db, id).where("seq", "=", seq).executeTakeFirst());
  return row && parseEvent(row);
}

/** Where the window began when event `seq` was logged. Undefined if that part of the log has been pruned. */
export async function windowStartAt(db: Db, { id, prunedSeq }: Session, seq: number): Promise<number | undefined> {
  const row = await eventRows(db, id)
    .where("kind", "=", "compaction")
    .where("seq", "<", seq)
    .orderBy("seq", "desc")
    .limit(1)
    .executeTakeFirst();
  const event = row && parseEvent(row);
  if (row && event?.kind !== "compaction") throw new DamagedLog(`Event ${row.seq} of session ${id} is damaged.`);
  const start = event?.kind === "compaction" ? event.through : 0;
  return start < prunedSeq ? undefined : start;
}

export interface Found {
  session: string;
  at: number;
  event: Logged;
}

/** The newest events whose text contains every word of the query, in one session or in all. */
export async function searchEvents(
  db: Db,
  query: string,
  only: { session?: string; after?: number; kinds?: Event["kind"][]; limit: number },
): Promise<Found[]> {
  const words = query.split(/\s+/).filter(Boolean);
  const asStored = words.map((word) => JSON.stringify(word).slice(1, -1));
  const rows = db
    .selectFrom("events")
    .select(["sessionId", "seq", "at", "body"])
    .$if(only.session !== undefined, (all) => all.where("sessionId", "=", only.session ?? ""))
    .$if(only.kinds !== undefined, (all) => all.where("kind", "in", only.kinds ?? []))
    .where("seq", ">", only.after ?? 0)
    .where(containsAll(["body"], asStored))
    .$if(only.session === undefined, (all) => all.orderBy("at", "desc"))
    .orderBy("seq", "desc")
    .limit(SEARCH_PAGE);
  const found: Found[] = [];
  // A row may match only in its JSON keys or metadata, so each is checked again as plain text.
  for (let page = 0; page < MAX_SEARCH_PAGES && found.length < only.limit; page++) {
    const candidates = await rows.offset(page * SEARCH_PAGE).execute();
    for (const row of candidates) {
      const event = parseEvent(row);
      const text = event ? wordsOf(event).toLowerCase() : "";
      if (event && words.every((word) => text.includes(word.toLowerCase())))
        found.push({ session: row.sessionId, at: row.at, event });
    }
    if (candidates.length < SEARCH_PAGE) break;
  }
  return found.slice(0, only.limit);
}
