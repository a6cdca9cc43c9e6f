/**
 * A step's commit reads and changes its own session many times. So it holds the row and the new events in memory, and
 * writes each once, at its end. The functions of sessions.ts and log.ts see what is held. A query of your own doesn't.
 */
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";

type Session = Row<"sessions">;

export interface Held {
  /** As it will be written. */
  session: Session;
  events: Row<"events">[];
}

const holds = new WeakMap<Db, Held>();

export function heldIn(db: Db, id: string): Held | undefined {
  const held = holds.get(db);
  return held?.session.id === id ? held : undefined;
}

/** `locked` is the row as this transaction has locked it. Gives what was written. */
export async function holding(tx: Tx, locked: Session, work: (tx: Tx) => Promise<void>): Promise<Held> {
  const { db } = tx;
  const held: Held = { session: { ...locked }, events: [] };

  /** Returns false if it has all been written before. */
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
    // Going back to a savepoint wouldn't undo what is in memory.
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
