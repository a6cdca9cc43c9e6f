/**
 * Which Router serves a thread. The owner's private threads share one, which sees everything. Every other audience, such as a
 * repository or a chat, has a shared Router, which sees only its own threads and their tasks.
 */
import { createHash } from "node:crypto";
import { changeSession, createSession, setSessionState } from "../sessions/sessions.ts";
import { isSharedRouter, newId } from "../store/ids.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Thread } from "./threads.ts";

const ENDED_AT_ONCE = 100;

/** How many Routers each audience of a source has, or one for each thread. */
export type Split = number | "thread";

/** The part of a thread's id before its number, such as a repository. */
export const groupOf = (thread: string) => thread.replace(/[#/][^#/]*$/, "");

/**
 * Whether only the owner and the owner's Router read a thread. `isOwners` alone isn't enough: nobody else reads a mute
 * thread, such as a branch's checks, but its Router may also answer outsiders.
 */
export const isPrivate = ({ router }: Pick<Thread, "router">) => !isSharedRouter(router);

/** Starts the Router if the audience has none for that thread yet. */
export async function sharedRouterFor(tx: Tx, audience: string, thread: string, split: Split = 1): Promise<string> {
  // After `split` has changed, a thread stays with a Router that still has its items, since no other could act on them.
  const busy = await tx.db
    .selectFrom("threads")
    .innerJoin("sessions", "sessions.id", "threads.router")
    .innerJoin("inbox", (join) => join.onRef("inbox.router", "=", "sessions.id").on("threadId", "=", thread))
    .select("sessions.id")
    .where("threads.id", "=", thread)
    .where("audience", "=", audience)
    .limit(1)
    .executeTakeFirst();
  if (busy) return busy.id;
  const hash = createHash("sha256").update(thread).digest().readUInt32BE();
  const part = split === "thread" ? thread : split === 1 ? "" : `${(hash % split) + 1} of ${split}`;
  const live = tx.db.selectFrom("sessions").select("id").where("endedAt", "is", null);
  const known = await live.where("audience", "=", audience).where("part", "=", part).executeTakeFirst();
  if (known) return known.id;
  const id = newId("router");
  await createSession(tx, id, "router", "active");
  await changeSession(tx, id, { audience, part });
  return id;
}

/** The ids of the threads that a Router serves, as a subquery. */
export const threadsServedBy = (db: Db, router: string) =>
  db.selectFrom("threads").select("id").where("router", "=", router);

/** The ids of the threads that share an audience with `thread`, as a subquery. The owner's private threads are one audience. */
export function threadsBeside(db: Db, thread: string) {
  const withRouters = db.selectFrom("threads").innerJoin("sessions", "sessions.id", "router");
  const audience = withRouters.select("audience").where("threads.id", "=", thread);
  return withRouters.select("threads.id").where("audience", "is not distinct from", audience);
}

/** Whether a Router may know of a thread, and of its tasks and timers. */
export async function canSee(db: Db, router: string, thread: string): Promise<boolean> {
  if (!isSharedRouter(router)) return true;
  return (await threadsServedBy(db, router).where("id", "=", thread).executeTakeFirst()) !== undefined;
}

/** Ends the shared Routers that no thread needs any more. Retention then removes their logs, as it does a task's. */
export async function endUnusedRouters(tx: Tx): Promise<number> {
  const unused = await tx.db
    .selectFrom("sessions")
    .select("id")
    .where("audience", "is not", null)
    .where("endedAt", "is", null)
    .where("id", "not in", tx.db.selectFrom("threads").select("router"))
    .where("id", "not in", tx.db.selectFrom("inbox").select("router"))
    .limit(ENDED_AT_ONCE)
    .execute();
  for (const { id } of unused) await setSessionState(tx, id, "ended");
  return unused.length;
}
