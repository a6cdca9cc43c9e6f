import type { InferResult } from "kysely";
import { z } from "zod";
import { isoTime, JobView, optionalTime, TaskView, VerdictView } from "../../../common/api/views.ts";
import { giveVerdict, showDiff, VERDICTS } from "../../folders/review.ts";
import { takeInChore } from "../../folders/tend.ts";
import { passTypedCommand } from "../../plugins/skills.ts";
import { TASK_CAP } from "../../sessions/sessions.ts";
import { nextHint } from "../../store/next-hint.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db, Store } from "../../store/store.ts";
import { branchOf, getFolder } from "../../tasks/folder-record.ts";
import { presetOf } from "../../tasks/presets.ts";
import { reopenTask } from "../../tasks/reopen.ts";
import { stopServers } from "../../tasks/servers.ts";
import { cancelTask, getTask, steerTask } from "../../tasks/tasks.ts";
import { type Outsider, threadIdFor, threadsFor } from "../../threads/token-threads.ts";
import { pageOf, paging, toPage } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";
import { taskForOutsider } from "../outsider-views.ts";
import { viewWhenEnded, waiting } from "./job-routes.ts";
import { MessageText } from "./message-routes.ts";
import { Reviewed, reviewRoutes } from "./review-routes.ts";

const VERDICT_SUMMARIES = {
  accept:
    "Accept an ended task's changes. A clone's commits go on the owner's branch and the rest arrives uncommitted, unless all is pushed.",
  resolve: "Send a task back to resolve its conflicts with the owner's checkout as it is now.",
  apply: "Bring an ended task's changes into the owner's checkout, uncommitted. A conflict changes nothing.",
  undo: "Take a task's changes out of the owner's checkout again. A conflict changes nothing.",
  discard: "Give up an ended task's changes. Its folder is deleted a week later.",
};

const MAX_PATHS = 100;
const InPlacePaths = z
  .string()
  .max(10_000)
  .transform((lines) => lines.split("\n").filter(Boolean))
  .refine((paths) => paths.length <= MAX_PATHS, `Give at most ${MAX_PATHS} paths, or name their folder.`)
  .optional()
  .describe("For changes made in place: only these files and folders, one on each line.");

function taskRows(db: Db, outsider: Outsider) {
  return db
    .selectFrom("tasks")
    .innerJoin("machines", "machines.id", "tasks.machineId")
    .innerJoin("folders", "folders.taskId", "tasks.id")
    .leftJoin("sessions", "sessions.id", "tasks.id")
    .$if(outsider !== undefined, (all) => all.where("tasks.threadId", "in", threadsFor(db, outsider)))
    .selectAll("tasks")
    .select(["sessions.trouble", "machines.revokedAt", "machines.linkId", "machines.isPaused", "folders.pushed"])
    .select(({ selectFrom }) =>
      selectFrom("instructions")
        .select(({ fn }) => fn.countAll<number>().as("count"))
        .whereRef("instructions.taskId", "=", "tasks.id")
        .as("instructions"),
    )
    .select(["name as machine", "folders.state as folderState", "kind", "path", "origin"])
    .select(["changes", "review", "inCheckout", "reverted", "outcome", "conflicts", "jobId", "landings"]);
}

const capIn = (trouble: string | null) =>
  trouble === TASK_CAP ? "task" : trouble?.startsWith("day_cap:") ? "day" : undefined;

type TaskRow = InferResult<ReturnType<typeof taskRows>>[number];

const viewFor = (outsider: Outsider, task: TaskRow) =>
  outsider ? taskForOutsider(outsider, taskView(task)) : taskView(task);

async function getTaskRow(db: Db, id: string, outsider: Outsider): Promise<TaskRow> {
  const task = await taskRows(db, outsider).where("tasks.id", "=", id).executeTakeFirst();
  if (!task) throw new Rejection("not_found", `There is no task "${id}".`);
  return task;
}

function taskView(task: TaskRow): TaskView {
  const { id, title, machine, state, brief, trust, kind, path, origin, review } = task;
  const branch = kind === "clone" ? branchOf({ taskId: id }) : undefined;
  const changes = {
    summary: task.changes ?? (task.inCheckout ? "nothing new" : "not listed"),
    applied: task.inCheckout === 1,
    reverted: task.reverted || undefined,
    outcome: task.outcome ?? "",
    conflicts: task.conflicts === 1,
    listed: task.changes !== null,
    pushed: task.pushed === 1,
    undoable: task.inCheckout === 1 || task.landings > 0,
    job: task.jobId ?? undefined,
  };
  return {
    ...{ id, title, machine, state, brief, trust },
    awaitsApproval: state === "waiting_user" && task.awaitsApproval === 1,
    machineState: task.revokedAt !== null ? "revoked" : !task.linkId ? "offline" : task.isPaused ? "paused" : "online",
    cap: state === "paused" ? capIn(task.trouble) : undefined,
    instructions: Number(task.instructions),
    thread: task.threadId,
    ahead: task.isAhead === 1,
    folder: task.folder || undefined,
    preset: presetOf(task).name,
    place: kind && task.folderState !== "removed" ? { kind, path, origin, branch } : undefined,
    changes: review ? { ...changes, review } : undefined,
    plan: task.plan ?? undefined,
    note: task.note ?? undefined,
    createdAt: isoTime(task.createdAt),
    endedAt: optionalTime(task.endedAt),
  };
}

/**
 * First records the result of any finished folder job, so that a client that saw the job end finds its outcome here.
 */
async function viewOf(store: Store, id: string, outsider?: string): Promise<TaskView> {
  await store.transactIfDue((tx) => takeInChore.carryOut(tx, id));
  return viewFor(outsider, await getTaskRow(store.db, id, outsider));
}

const DUE_VERDICT_MS = 20_000;

/**
 * A verdict may have to wait for the task's servers to stop. Waits for that, then returns the verdict's job, if any.
 */
async function jobOfDueVerdict(store: Store, id: string, signal: AbortSignal): Promise<string | null> {
  if (!(await getFolder(store.db, id)).dueVerdict) return null;
  for (const deadline = performance.now() + DUE_VERDICT_MS; performance.now() < deadline && !signal.aborted; ) {
    await nextHint(store, `task:${id}`, 500, signal);
    const { dueVerdict, jobId } = await getFolder(store.db, id);
    if (!dueVerdict) return jobId;
  }
  throw new Rejection(
    "conflict",
    "The task's server must stop first. Your verdict is kept, and you are told the outcome.",
  );
}

export const taskRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/tasks",
    id: "listTasks",
    openTo: ["read", "outsider"],
    summary: "List tasks, newest first.",
    query: z.object({
      ...paging,
      open: z.stringbool().default(false).describe("Only those that haven't ended."),
      review: z.stringbool().default(false).describe("Only those that await your review."),
      thread: z.string().max(300).optional().describe("Only those of this thread."),
    }),
    answer: pageOf(TaskView),
    async handle({ store: { db }, caller, query: { limit, after, open, review, thread } }) {
      // No outsider reviews a task.
      if (review && caller.outsider) return { items: [] };
      let query = taskRows(db, caller.outsider)
        .orderBy("tasks.createdAt", "desc")
        .orderBy("tasks.id", "desc")
        .limit(limit + 1);
      if (open) query = query.where("tasks.endedAt", "is", null);
      if (review) query = query.where("review", "=", "pending");
      if (thread) query = query.where("tasks.threadId", "=", threadIdFor(caller.outsider, thread));
      if (after) {
        const { createdAt, id } = await getTaskRow(db, after, caller.outsider);
        query = query.where((row) => row(row.refTuple("tasks.createdAt", "tasks.id"), "<", row.tuple(createdAt, id)));
      }
      return toPage(
        await query.execute(),
        limit,
        (task) => viewFor(caller.outsider, task),
        ({ id }) => id,
      );
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/tasks/{id}",
    id: "getTask",
    openTo: ["read", "outsider"],
    summary: "Look at a task.",
    answer: TaskView,
    handle: ({ store, params, caller }) => viewOf(store, params.id, caller.outsider),
  }),

  defineRoute({
    method: "post",
    path: "/v1/tasks/{id}/steer",
    id: "steerTask",
    summary: "Send a task's Worker an instruction or an answer. Resumes a paused task, and sends back an ended one.",
    body: z.strictObject({ text: MessageText }),
    answer: TaskView,
    async handle({ store, change, params: { id }, body }) {
      await change(async (tx) => {
        const task = await getTask(tx.db, id);
        const steer = task.endedAt === null ? steerTask : reopenTask;
        await steer(tx, task, body.text, { trust: "owner", triggerIds: [], asked: true });
        await passTypedCommand(tx, task, body.text);
      });
      return viewOf(store, id);
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/tasks/{id}/stop",
    id: "stopTask",
    summary: "Cancel a task and stop its jobs, with no model call. A task that has ended is left as it is.",
    answer: TaskView,
    async handle({ store, change, params: { id } }) {
      await change(async (tx) => {
        const task = await getTask(tx.db, id);
        if (task.endedAt === null) await cancelTask(tx, task);
        else await stopServers(tx, task.id);
      });
      return viewOf(store, id);
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/tasks/{id}/diff",
    id: "diffTask",
    summary: "Start a job whose output is the task's changes so far, as a diff after an overview.",
    query: waiting.extend({ stat: z.stringbool().default(false).describe("Only the overview.") }),
    answer: JobView,
    async handle({ store, change, params: { id }, query, signal }) {
      const job = await change(async (tx) => (await showDiff(tx, await getTask(tx.db, id), query.stat)).id);
      return viewWhenEnded(store, job, query.wait, signal);
    },
  }),

  ...reviewRoutes,

  ...VERDICTS.map((verdict) =>
    defineRoute({
      method: "post",
      path: `/v1/tasks/{id}/${verdict}`,
      id: `${verdict}Task`,
      summary: VERDICT_SUMMARIES[verdict],
      query: waiting.extend({
        into: z.string().min(1).max(2000).optional().describe("The new place of a checkout that has moved."),
        paths: InPlacePaths,
        reviewed: Reviewed,
        markers: z.stringbool().default(false).describe("Take changes that conflict, with markers."),
      }),
      answer: VerdictView,
      async handle({ store, change, params: { id }, query, signal }) {
        const started = await change(
          async (tx) => (await giveVerdict(tx, await getTask(tx.db, id), verdict, query))?.id ?? "",
        );
        const jobId = started || (await jobOfDueVerdict(store, id, signal));
        const job = jobId ? await viewWhenEnded(store, jobId, query.wait, signal) : undefined;
        return { ...(await viewOf(store, id)), job };
      },
    }),
  ),
];
