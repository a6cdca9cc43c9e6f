/** Posts that code writes, with no model call. The thread's Router reads about them the next time it is woken. */

import type { Input } from "../sessions/events.ts";
import { append, ROUTER_SESSION } from "../sessions/sessions.ts";
import type { Db, Tx } from "../store/store.ts";
import { asData } from "./as-data.ts";
import { post } from "./outbox.ts";
import { getThread, MAIN_THREAD, ownersChat } from "./threads.ts";

const postedTo = (thread: string) => `[Already posted to thread ${thread} for you; don't repeat it]`;

/** Posts to the thread itself, whoever reads it, and tells its Router. */
export async function postForRouter(tx: Tx, thread: string, text: string, fileId?: string): Promise<void> {
  await post(tx, thread, text, undefined, fileId);
  await tellOfPost(tx, thread, text);
}

/**
 * Lets a thread's Router know of a post there, unless it is the `author`. A mute thread's posts land in the main thread,
 * so the owner's Router is told of them.
 */
export async function tellOfPost(tx: Tx, thread: string, text: string, author?: string): Promise<void> {
  const { router, style } = await getThread(tx.db, thread);
  const routers = new Set(style === "mute" ? [ROUTER_SESSION] : []);
  // What the owner's Router writes for a mute thread is for the owner alone.
  if (style !== "mute" || author === undefined) routers.add(router);
  // The post may quote a Worker, or something that a Worker has read.
  const notice = `${postedTo(thread)}\n${asData("outsider", text)}`;
  for (const id of routers) {
    if (id !== author) await append(tx, id, { kind: "input", source: "notice", text: notice }, "passive");
  }
}

/** Whether a reply is about a task whose news code has already posted to the thread, going by this turn's notices. */
export async function repeatsPost(
  db: Db,
  thread: string,
  text: string,
  turn: { session: string; since: number; read: number },
) {
  const inputs = await db
    .selectFrom("events")
    .select("body")
    .where("sessionId", "=", turn.session)
    .where("kind", "=", "input")
    .where((row) => row.between("seq", turn.since + 1, turn.read))
    .execute();
  const ids = inputs
    .map(({ body }) => (JSON.parse(body) as Input).text)
    .flatMap((notice) => (notice.startsWith(postedTo(thread)) && /task_\w+/.exec(notice)?.[0]) || []);
  if (ids.length === 0) return false;
  const tasks = await db.selectFrom("tasks").select(["id", "title"]).where("id", "in", ids).execute();
  return tasks.some(({ id, title }) => text.includes(id) || text.toLowerCase().includes(title.toLowerCase()));
}

/** Tells the owner about a thread's work: in that thread if it is a direct one, and otherwise in their main thread. */
export async function announce(tx: Tx, thread: string, text: string, fileId?: string): Promise<void> {
  await postForRouter(tx, (await getThread(tx.db, thread)).style === "direct" ? thread : MAIN_THREAD, text, fileId);
}

/**
 * Like `announce`, for something that needs the owner's decision. Unless the thread is direct, the post also goes to
 * the owner's private conversation with the agent.
 */
export async function alertOwner(tx: Tx, thread: string, text: string, fileId?: string): Promise<void> {
  await announce(tx, thread, text, fileId);
  const { style, isOwners } = await getThread(tx.db, thread);
  if (style === "direct") return;
  const elsewhere = isOwners && style !== "mute" ? thread : await ownersChat(tx.db);
  if (elsewhere) await post(tx, elsewhere, text, undefined, fileId);
}
