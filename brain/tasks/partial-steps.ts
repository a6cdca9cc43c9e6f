/**
 * The reply that a Worker is still writing. It is stored as a row, so that a client of any replica can watch it grow.
 * The row is written only while a client is watching. Clients announce that with hints, which aren't stored.
 */
import type { PartialStep } from "../../common/api/review-views.ts";
import type { Db, Store } from "../store/store.ts";

const ANNOUNCE_MS = 2000;
const WATCHED_FOR_MS = 3 * ANNOUNCE_MS;
/** A row older than this was left by a step that crashed. */
const FRESH_MS = 60_000;

/** For each store: the tasks that someone watches, each with the timer that forgets it. */
const watched = new WeakMap<Store, Map<string, NodeJS.Timeout>>();

export function isWatched(store: Store, taskId: string): boolean {
  return (watched.get(store) ?? listenForWatchers(store)).has(taskId);
}

function listenForWatchers(store: Store) {
  const tasks = new Map<string, NodeJS.Timeout>();
  watched.set(store, tasks);
  store.hints.listenToAll("watch", (id) => {
    clearTimeout(tasks.get(id));
    tasks.set(id, setTimeout(() => tasks.delete(id), WATCHED_FOR_MS).unref());
  });
  return tasks;
}

/** Calls `onChange` whenever the task's partial step may have changed. Returns the function that stops watching. */
export function watchSteps(store: Store, taskId: string, onChange: () => void): () => void {
  const announce = () => store.hints.send([`watch:${taskId}`]);
  if (!watched.has(store)) listenForWatchers(store);
  announce();
  const timer = setInterval(announce, ANNOUNCE_MS);
  const unlisten = store.listen(`partial-step:${taskId}`, onChange);
  return () => {
    clearInterval(timer);
    unlisten();
  };
}

/** An undefined `step` deletes the task's row, and any rows that crashed steps have left. This takes no lock. */
export async function setPartialStep(store: Store, taskId: string, step: PartialStep | undefined): Promise<void> {
  const row = { step: JSON.stringify(step), at: store.now() };
  await store.writeAlone<unknown>((db) =>
    step
      ? db
          .insertInto("partialSteps")
          .values({ taskId, ...row })
          .onConflict((conflict) => conflict.column("taskId").doUpdateSet(row))
          .execute()
      : db
          .deleteFrom("partialSteps")
          .where((old) => old.or([old("taskId", "=", taskId), old("at", "<", row.at - FRESH_MS)]))
          .execute(),
  );
  store.hints.send([`partial-step:${taskId}`]);
}

export async function readPartialStep(db: Db, taskId: string, now: number): Promise<PartialStep | undefined> {
  const rows = db.selectFrom("partialSteps").select("step").where("taskId", "=", taskId);
  const row = await rows.where("at", ">", now - FRESH_MS).executeTakeFirst();
  return row && JSON.parse(row.step);
}
