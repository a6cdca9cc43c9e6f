/** Finds the tasks that a new one is to wait for. */
import type { Turn } from "../../loop/tool.ts";
import { Rejection } from "../../store/rejection.ts";
import { type Listener, mayHearFrom } from "../../tasks/hearing.ts";
import type { Task } from "../../tasks/tasks.ts";
import { visibleTask } from "./origin.ts";

export const MAX_EARLIER = 10;

/** `names` are ids or titles. */
export async function earlierTasks(turn: Turn, names: string[], next: Listener): Promise<Task[]> {
  const tasks: Task[] = [];
  for (const name of names.map((name) => name.trim())) {
    const task = /^task_\w+$/.test(name) ? await visibleTask(turn, name) : await titled(turn, name, next.threadId);
    if (!(await mayHearFrom(turn.tx.db, next, task)))
      throw new Rejection(
        "forbidden",
        `The work of ${task.id} can't go to a task that an outsider may steer or hear of. Leave after out.`,
      );
    if (!tasks.some(({ id }) => id === task.id)) tasks.push(task);
  }
  return tasks;
}

/** The thread's newest task with that title. */
async function titled({ tx }: Turn, title: string, threadId: string): Promise<Task> {
  const [newest, next] = await tx.db
    .selectFrom("tasks")
    .selectAll()
    .where("threadId", "=", threadId)
    .where((row) => row(row.fn("lower", ["title"]), "=", row.fn("lower", [row.val(title)])))
    .orderBy("createdAt", "desc")
    .limit(2)
    .execute();
  if (!newest)
    throw new Rejection("not_found", `No task of this thread has the title "${title}". Delegate that one first.`);
  if (next?.createdAt === newest.createdAt)
    throw new Rejection("invalid", `${newest.id} and ${next.id} both have the title "${title}". Give an id.`);
  return newest;
}
