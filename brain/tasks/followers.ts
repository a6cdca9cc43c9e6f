/** The owner may steer a task from another thread of the CLI or API. That thread then gets its news until it ends. */
import type { Db, Tx } from "../store/store.ts";
import type { Row } from "../store/tables.ts";
import { postForRouter } from "../threads/notices.ts";

type Task = Pick<Row<"tasks">, "id" | "threadId">;

export async function followersOf(db: Db, task: Task): Promise<string[]> {
  const rows = await db
    .selectFrom("taskTriggers")
    .innerJoin("triggers", "triggers.id", "triggerId")
    .innerJoin("threads", "threads.id", "threadId")
    .select("threadId")
    .distinct()
    .where("taskId", "=", task.id)
    .where("awaitsEnd", "=", 1)
    .where("style", "=", "direct")
    .where("threadId", "!=", task.threadId)
    .execute();
  return rows.map(({ threadId }) => threadId);
}

/**
 * The caller must tell the task's own thread. `isLast` means that the task has ended, so the others stop following it.
 */
export async function tellFollowers(tx: Tx, task: Task, text: string, { isLast = false } = {}): Promise<void> {
  for (const thread of await followersOf(tx.db, task)) await postForRouter(tx, thread, text);
  if (isLast) await tx.db.updateTable("taskTriggers").set({ awaitsEnd: 0 }).where("taskId", "=", task.id).execute();
}
