import { z } from "zod";
import { Rejection } from "../store/rejection.ts";
import type { Db } from "../store/store.ts";
import { cancelTask, getTask, steerTask, type Task } from "../tasks/tasks.ts";
import { MessageText } from "./message-routes.ts";
import { pageOf, paging, toPage } from "./paging.ts";
import { defineRoute } from "./route.ts";
import { isoTime, optionalTime, TaskView } from "./views.ts";

function taskRows(db: Db) {
  return db
    .selectFrom("tasks")
    .innerJoin("machines", "machines.id", "tasks.machineId")
    .selectAll("tasks")
    .select("name as machine");
}

function taskView(task: Task & { machine: string }): TaskView {
  const { id, title, machine, state, brief, trust } = task;
  return {
    ...{ id, title, machine, state, brief, trust },
    thread: task.threadId,
    folder: task.folder || undefined,
    plan: task.plan ?? undefined,
    note: task.note ?? undefined,
    createdAt: isoTime(task.createdAt),
    endedAt: optionalTime(task.endedAt),
  };
}

async function viewOf(db: Db, id: string): Promise<TaskView> {
  const task = await taskRows(db).where("tasks.id", "=", id).executeTakeFirst();
  if (!task) throw new Rejection("not_found", `There is no task "${id}".`);
  return taskView(task);
}

export const taskRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/tasks",
    summary: "List tasks, newest first.",
    query: z.object(paging),
    answer: pageOf(TaskView),
    async handle({ store: { db }, query: { limit, after } }) {
      let query = taskRows(db)
        .orderBy("createdAt", "desc")
        .orderBy("tasks.id", "desc")
        .limit(limit + 1);
      if (after) {
        const { createdAt, id } = await getTask(db, after);
        query = query.where((row) => row(row.refTuple("createdAt", "tasks.id"), "<", row.tuple(createdAt, id)));
      }
      return toPage(await query.execute(), limit, taskView, ({ id }) => id);
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/tasks/{id}",
    summary: "Look at a task.",
    answer: TaskView,
    handle: ({ store, params }) => viewOf(store.db, params.id),
  }),

  defineRoute({
    method: "post",
    path: "/v1/tasks/{id}/steer",
    summary: "Send a task's Worker an instruction or an answer. Resumes a paused task.",
    body: z.strictObject({ text: MessageText }),
    answer: TaskView,
    async handle({ store, change, params: { id }, body }) {
      await change(async (tx) =>
        steerTask(tx, await getTask(tx.db, id), body.text, { trust: "owner", triggerIds: [], asked: true }),
      );
      return viewOf(store.db, id);
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/tasks/{id}/stop",
    summary: "Cancel a task and stop its jobs, with no model call. A task that has ended is left as it is.",
    answer: TaskView,
    async handle({ store, change, params: { id } }) {
      await change(async (tx) => {
        const task = await getTask(tx.db, id);
        if (task.endedAt === null) await cancelTask(tx, task);
      });
      return viewOf(store.db, id);
    },
  }),
];
