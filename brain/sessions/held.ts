/**
 * A step's commit reads and changes its own session many times. So it holds the row and the new events in memory, and
 * writes each once, at the end. The functions in sessions.ts and log.ts see these unwritten changes, but a direct query
 * doesn't.
 */
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";

type Session = Row<"sessions">;

export interface Held {
  /** The row as it will be written. */
  session: Session;
  events: Row<"events">[];
}

const holds = new WeakMap<Db, Held>();

export function heldIn(db: Db, id: string): Held | undefined {
  const held = holds.get(db);
  return held?.session.id === id ? held : undefined;
}

/**
 * Runs `work` with the session held in memory, and returns what was written. `locked` is the session's row, which this
 * transaction must have locked.
 */
export async function holding(tx: Tx, locked: Session, work: (tx: Tx) => Promise<void>): Promise<Held> {
  const { db } = tx;
  const held: Held = { session: { ...locked }, events: [] };

  /** Writes what is held. Returns false if that was already done. */
  async function write(): Promise<boolean> {
    if (!holds.delete(db)) return false;
    if (held.events.length > 0) await db.insertInto("events").values(held.events).execute();
    const changes = Object.entries(held.session).filter(([column, value]) => locked[column as keyof Session] !== value);
    if (changes.length > 0)
      await db.updateTable("sessions").set(Object.fromEntries(changes)).where("id", "=", locked.id).execute();
    return true;
  }

  holds.set(db, held);
  try {
    // Write before any savepoint, because rolling back to it wouldn't undo changes in memory.
    await work({ ...tx, attempt: (what, part) => write().then(() => tx.attempt(what, part)) });
    if (await write()) return held;
    return {
      ...held,
      session: await db.selectFrom("sessions").selectAll().where("id", "=", locked.id).executeTakeFirstOrThrow(),
    };
  } finally {
    holds.delete(db);
  }
}
