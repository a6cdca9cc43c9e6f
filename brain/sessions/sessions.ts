import { Problem } from "../../common/problem.ts";
import type { Db, Tx } from "../store/store.ts";
import type { RoleName, Row } from "../store/tables.ts";
import { Event, type Logged } from "./events.ts";

export const ROUTER_SESSION = "router";

export type Session = Row<"sessions">;

export async function createSession(tx: Tx, id: string, role: RoleName, state: Session["state"]): Promise<void> {
  await tx.db.insertInto("sessions").values({ id, role, state }).execute();
}

export function getSession(db: Db, id: string): Promise<Session> {
  return db.selectFrom("sessions").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
}

/** Numbers the event under the session's row lock. A passive event waits for the next waking one to be read. */
export async function append(tx: Tx, id: string, event: Event, effect: "waking" | "passive"): Promise<number> {
  const { lastSeq: seq } = await tx.db
    .updateTable("sessions")
    .set((row) => ({ lastSeq: row("lastSeq", "+", 1) }))
    .where("id", "=", id)
    .returning("lastSeq")
    .executeTakeFirstOrThrow();
  await tx.db
    .insertInto("events")
    .values({ sessionId: id, seq, at: tx.now, kind: event.kind, body: JSON.stringify(event) })
    .execute();
  if (effect === "waking") await wake(tx, id);
  return seq;
}

/** Makes a step due now. The log must hold something that the model hasn't read. */
export async function wake(tx: Tx, id: string): Promise<void> {
  await tx.db
    .updateTable("sessions")
    .set((row) => ({ wokenSeq: row.ref("lastSeq"), retryAt: 0 }))
    .where("id", "=", id)
    .execute();
  tx.hint("steps");
}

/** Leaves what is unread for the next waking event. */
export async function rest(tx: Tx, id: string): Promise<void> {
  await tx.db
    .updateTable("sessions")
    .set((row) => ({ wokenSeq: row.ref("readSeq"), failures: 0 }))
    .where("id", "=", id)
    .execute();
}

/** Pausing or ending a session also abandons its model call in progress. */
export async function setSessionState(tx: Tx, id: string, state: Session["state"]): Promise<void> {
  await tx.db.updateTable("sessions").set({ state, failures: 0, retryAt: 0 }).where("id", "=", id).execute();
  tx.hint(state === "active" ? "steps" : `halt:${id}`);
}

export function isWoken(session: Session): boolean {
  return session.state === "active" && session.wokenSeq > session.readSeq;
}

export function dueSessions(db: Db, now: number): Promise<Pick<Session, "id" | "role">[]> {
  return db
    .selectFrom("sessions")
    .select(["id", "role"])
    .whereRef("wokenSeq", ">", "readSeq")
    .where("state", "=", "active")
    .where("retryAt", "<=", now)
    .execute();
}

export class DamagedLog extends Problem {}

export async function readLog(db: Db, id: string, after = 0): Promise<Logged[]> {
  const rows = await db
    .selectFrom("events")
    .select(["seq", "body"])
    .where("sessionId", "=", id)
    .where("seq", ">", after)
    .orderBy("seq")
    .execute();
  return rows.map(({ seq, body }) => {
    try {
      return { ...Event.parse(JSON.parse(body)), seq };
    } catch {
      throw new DamagedLog(`Event ${seq} of session ${id} is damaged.`);
    }
  });
}
