/** Works out a served task's status from its thread's triggers, tasks and messages. No pump keeps it: it is read on demand. */
import { triggerProgress } from "../../intake/trigger-progress.ts";
import type { Db, Tx } from "../../store/store.ts";
import type { Row } from "../../store/tables.ts";
import { openRemoteTasks, remoteOutcomeOf } from "../../tasks/remote-tasks.ts";
import { getThread } from "../../threads/threads.ts";

export type ServedTask = Row<"servedTasks">;
type Status = Pick<ServedTask, "state" | "note">;

/** Only the newest of a task's triggers, and of the messages that answer it, count. */
const MOST_READ = 50;
const FOR_THE_OWNER = "This waits for the agent's owner.";

export const hasEnded = ({ state }: Pick<Status, "state">) =>
  !["SUBMITTED", "WORKING", "INPUT_REQUIRED"].includes(state);

export async function refreshed(tx: Tx, task: ServedTask): Promise<ServedTask> {
  if (hasEnded(task)) return task;
  const status = await statusOf(tx.db, task);
  return status.state === task.state && status.note === task.note ? task : setStatus(tx, task, status);
}

/** An ended task never changes again, whatever its thread goes on to. */
export async function setStatus(tx: Tx, { id, threadId }: ServedTask, status: Status): Promise<ServedTask> {
  const lastPosition = hasEnded(status) ? (await getThread(tx.db, threadId)).lastPosition : null;
  return tx.db
    .updateTable("servedTasks")
    .set({ ...status, lastPosition, updatedAt: tx.now })
    .where("id", "=", id)
    .returningAll()
    .executeTakeFirstOrThrow();
}

async function statusOf(db: Db, task: ServedTask): Promise<Status> {
  const triggers = await db
    .selectFrom("triggers")
    .select(["id", "outcome"])
    .where("threadId", "=", task.threadId)
    .where("receivedAt", ">=", task.createdAt)
    .orderBy("receivedAt", "desc")
    .limit(MOST_READ)
    .execute();
  const ids = triggers.map(({ id }) => id);
  if (ids.length === 0) return { state: "FAILED", note: "The agent no longer has a record of this task." };
  const work = await db
    .selectFrom("tasks")
    .select(["state", "awaitsApproval", "createdAt", "endedAt"])
    .where("id", "in", db.selectFrom("taskTriggers").select("taskId").where("triggerId", "in", ids))
    .execute();
  const replies = await repliesOf(db, task);
  const latest = replies.at(-1)?.text ?? "";

  const progress = await progressOf(db, ids);
  if (progress !== "settled") {
    const isAsking =
      work.some(({ state, awaitsApproval }) => state === "waiting_user" && !awaitsApproval) ||
      (await openRemoteTasks(db)
        .where("threadId", "=", task.threadId)
        .where("state", "=", "waiting_user")
        .executeTakeFirst());
    // The question reaches the thread a little after its task begins to wait.
    if (isAsking && latest && !(await hasUnposted(db, task.threadId))) return { state: "INPUT_REQUIRED", note: latest };
    const isHeld = progress === "stalled" || work.some((one) => one.state === "waiting_user" && one.awaitsApproval);
    return { state: "WORKING", note: isHeld ? FOR_THE_OWNER : latest };
  }

  // What was said before any work had ended, such as "On it", is not part of the answer.
  const firstEnd = work.length > 0 ? Math.min(...work.map(({ endedAt }) => endedAt ?? 0)) : await answeredAt(db, ids);
  const answer = replies.filter(({ at }) => at >= firstEnd).map(({ text }) => text);
  const note = answer.join("\n\n") || latest;
  const hasFailed = work.some(
    ({ state, endedAt }) => state === "failed" && !work.some(({ createdAt }) => createdAt >= (endedAt ?? 0)),
  );
  const remote = work.length === 0 ? await remoteOutcomeOf(db, ids) : undefined;
  const isUnanswered = work.length === 0 && triggers[0]?.outcome === "dropped";
  if (hasFailed || isUnanswered || remote === "failed") return { state: "FAILED", note };
  const isCancelled = work.length > 0 ? work.every(({ state }) => state === "cancelled") : remote === "cancelled";
  return { state: isCancelled ? "CANCELED" : "COMPLETED", note };
}

async function progressOf(db: Db, triggerIds: string[]) {
  let isStalled = false;
  for (const id of triggerIds) {
    const { state } = await triggerProgress(db, id);
    if (state === "working") return state;
    isStalled ||= state === "stalled";
  }
  return isStalled ? "stalled" : "settled";
}

/** When another agent last answered, or 0 if none has. */
async function answeredAt(db: Db, triggerIds: string[]): Promise<number> {
  const last = await db
    .selectFrom("remoteTaskTriggers")
    .innerJoin("triggers", "triggers.id", "triggerId")
    .select("receivedAt")
    .where("triggerId", "in", triggerIds)
    .where("isAnswer", "=", 1)
    .orderBy("receivedAt", "desc")
    .executeTakeFirst();
  return last?.receivedAt ?? 0;
}

/** What the agent has said since the client last wrote, oldest first. */
async function repliesOf(db: Db, { threadId, afterPosition }: ServedTask) {
  const messages = db.selectFrom("messages").where("threadId", "=", threadId).where("position", ">", afterPosition);
  const asked = messages.select(({ fn }) => fn.max("position").as("position")).where("author", "=", "user");
  const newest = messages.select(["text", "at"]).where("position", ">", asked).orderBy("position", "desc");
  return (await newest.limit(MOST_READ).execute()).reverse();
}

async function hasUnposted(db: Db, threadId: string): Promise<boolean> {
  const unread = db.selectFrom("inbox").select("id").where("threadId", "=", threadId).where("answered", "=", 0);
  const unsent = db.selectFrom("outbox").select("id").where("threadId", "=", threadId).where("state", "=", "waiting");
  return (await unread.unionAll(unsent).executeTakeFirst()) !== undefined;
}
