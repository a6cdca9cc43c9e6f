import { sql } from "kysely";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { RoleName, Row } from "../store/tables.ts";
import type { Event } from "./events.ts";
import { heldIn } from "./held.ts";

export const ROUTER_SESSION = "router";
export const WATCHDOG_SESSION = "watchdog";
/** The value of a session's `trouble`, the reason why it is held up, when its task has reached its spending cap. */
export const TASK_CAP = "task_cap";

const WELL = { failures: 0, strikes: 0, trouble: null, retryAt: 0 };

export type Session = Row<"sessions">;

export async function createSession(tx: Tx, id: string, role: RoleName, state: Session["state"]): Promise<void> {
  await tx.db.insertInto("sessions").values({ id, role, state, createdAt: tx.now }).execute();
}

export async function getSession(db: Db, id: string): Promise<Session> {
  const held = heldIn(db, id);
  if (held) return { ...held.session };
  const session = await db.selectFrom("sessions").selectAll().where("id", "=", id).executeTakeFirst();
  if (!session) throw new Rejection("not_found", `There is no session "${id}".`);
  return session;
}

export async function changeSession(tx: Tx, id: string, change: Partial<Session>): Promise<void> {
  const held = heldIn(tx.db, id);
  // As in a query, a value that is undefined changes nothing.
  if (held)
    Object.assign(held.session, Object.fromEntries(Object.entries(change).filter(([, value]) => value !== undefined)));
  else await tx.db.updateTable("sessions").set(change).where("id", "=", id).execute();
}

/**
 * Claims the next step: locks the session's row and returns it. Undefined if another step came first, or if the session
 * was paused or ended since it was read.
 */
export function claimStep(tx: Tx, { id, steps }: Session): Promise<Session | undefined> {
  return tx.db
    .updateTable("sessions")
    .set({ steps: steps + 1 })
    .where("id", "=", id)
    .where("state", "=", "active")
    .where("steps", "=", steps)
    .returningAll()
    .executeTakeFirst();
}

export const markRead = (tx: Tx, id: string, readSeq: number) => changeSession(tx, id, { readSeq });
export const markWell = (tx: Tx, id: string) => changeSession(tx, id, WELL);

/**
 * Appends an event and returns its number, which is assigned under the session's row lock. The model doesn't read a
 * passive event until a waking one arrives.
 */
export async function append(tx: Tx, id: string, event: Event, effect: "waking" | "passive"): Promise<number> {
  const row = { sessionId: id, at: tx.now, kind: event.kind, body: JSON.stringify(event) };
  const held = heldIn(tx.db, id);
  if (held) {
    const seq = ++held.session.lastSeq;
    held.events.push({ ...row, seq });
    if (effect === "waking") await wake(tx, id);
    return seq;
  }
  const next = sql<number>`last_seq + 1`;
  const { lastSeq: seq } = await tx.db
    .updateTable("sessions")
    .set({ lastSeq: next, ...(effect === "waking" && { wokenSeq: next, retryAt: 0 }) })
    .where("id", "=", id)
    .returning("lastSeq")
    .executeTakeFirstOrThrow();
  await tx.db
    .insertInto("events")
    .values({ ...row, seq })
    .execute();
  if (effect === "waking") tx.hint(`wake:${id}`);
  return seq;
}

/** Makes a step due now. The log must hold something that the model hasn't read. */
export async function wake(tx: Tx, id: string): Promise<void> {
  const held = heldIn(tx.db, id);
  // No hint is needed, because the process that runs this step also runs the next.
  if (held) return changeSession(tx, id, { wokenSeq: held.session.lastSeq, retryAt: 0 });
  await tx.db
    .updateTable("sessions")
    .set((row) => ({ wokenSeq: row.ref("lastSeq"), retryAt: 0 }))
    .where("id", "=", id)
    .execute();
  tx.hint(`wake:${id}`);
}

/** Makes a step due in `ms` at the latest. A step that is due sooner stays so. */
export async function wakeAfter(tx: Tx, id: string, ms: number): Promise<void> {
  const session = await getSession(tx.db, id);
  const isPlanned = session.wokenSeq > session.readSeq;
  await changeSession(tx, id, { wokenSeq: session.lastSeq, ...(!isPlanned && { retryAt: tx.now + ms }) });
}

/** Makes the session idle. Unread events wait for the next waking event. */
export async function rest(tx: Tx, id: string): Promise<void> {
  const held = heldIn(tx.db, id);
  if (held) return changeSession(tx, id, { wokenSeq: held.session.readSeq, ...WELL });
  await tx.db
    .updateTable("sessions")
    .set((row) => ({ wokenSeq: row.ref("readSeq"), ...WELL }))
    .where("id", "=", id)
    .execute();
}

/** Pausing or ending a session also abandons its model call in progress. */
export async function setSessionState(tx: Tx, id: string, state: Session["state"]): Promise<void> {
  await changeSession(tx, id, { state, ...WELL, endedAt: state === "ended" ? tx.now : null });
  tx.hint(state === "active" ? `wake:${id}` : `halt:${id}`);
}

/**
 * Clears retry delays and context caps. Called when the brain starts, because the settings or the model may have
 * changed.
 */
export async function retryAll(tx: Tx): Promise<void> {
  await tx.db.updateTable("sessions").set({ retryAt: 0, contextCap: null }).where("endedAt", "is", null).execute();
}

/** Whether the session is held up by something that a retry won't fix soon. */
export const waitsForOwner = ({ trouble, retryAt }: Pick<Session, "trouble" | "retryAt">) =>
  retryAt > 0 && /^(setup|day_cap):/.test(trouble ?? "");

export function isWoken(session: Session): boolean {
  return session.state === "active" && session.wokenSeq > session.readSeq;
}

/** The tasks whose attachments are still on their way to the machine. Their Workers take no step. */
export const awaitingAttachments = (db: Db) => db.selectFrom("taskAttachments").select("taskId").where("isDue", "=", 1);

export function dueQuery(db: Db, now: number, roles: RoleName[]) {
  return db
    .selectFrom("sessions")
    .select(["id", "role"])
    .whereRef("wokenSeq", ">", "readSeq")
    .where("state", "=", "active")
    .where("role", "in", roles)
    .where("id", "not in", awaitingAttachments(db))
    .where("retryAt", "<=", now);
}

export const dueSessions = (db: Db, now: number, roles: RoleName[]) => dueQuery(db, now, roles).execute();

/** The session if a step is due, with the machine of its task if it has one. */
export function sessionIfDue(db: Db, id: string, now: number) {
  return db
    .selectFrom("sessions")
    .leftJoin("tasks", "tasks.id", "sessions.id")
    .selectAll("sessions")
    .select("machineId")
    .where("sessions.id", "=", id)
    .whereRef("wokenSeq", ">", "readSeq")
    .where("sessions.state", "=", "active")
    .where("sessions.id", "not in", awaitingAttachments(db))
    .where("retryAt", "<=", now)
    .executeTakeFirst();
}
