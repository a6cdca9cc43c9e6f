import { openJobs, stopJob } from "../machines/jobs.ts";
import { getMachine, infoOf, type Machine } from "../machines/machines.ts";
import { append, createSession, setSessionState } from "../sessions/sessions.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Row, TaskState, Trust } from "../store/tables.ts";
import { announce, tellRouter } from "../triggers/inbox.ts";

/** A task's life cycle. What time and machines do to a task is in advance.ts. */

const MAX_OPEN_TASKS = 1000;
/** Keeps a Router that answers every report with another task from going on for ever. */
const MAX_TASKS_UNASKED = 20;
const MARK_LENGTH = 40;

export type Task = Row<"tasks">;

/** Whose word an instruction rests on. */
export interface Origin {
  trust: Trust;
  triggerIds: string[];
  /** A person has just spoken. Otherwise the Router is acting on a report, by itself. */
  asked: boolean;
}

interface NewTask extends Pick<Task, "title" | "brief" | "folder" | "threadId"> {
  machine: Machine;
}

export async function getTask(db: Db, id: string): Promise<Task> {
  const task = await db.selectFrom("tasks").selectAll().where("id", "=", id).executeTakeFirst();
  if (!task) throw new Rejection("not_found", `There is no task "${id}".`);
  return task;
}

export function openTasks(db: Db) {
  return db.selectFrom("tasks").where("tasks.endedAt", "is", null);
}

/** The Worker stays paused until the task's machine is online and there is room for it. */
export async function createTask(tx: Tx, { machine, ...given }: NewTask, origin: Origin): Promise<Task> {
  const { open } = await openTasks(tx.db)
    .select((row) => row.fn.countAll<number>().as("open"))
    .executeTakeFirstOrThrow();
  if (open >= MAX_OPEN_TASKS)
    throw new Rejection("too_many", `${open} tasks are open already. Cancel some, or let them end.`);
  for (const triggerId of origin.asked ? [] : origin.triggerIds) {
    const caused = await tx.db.selectFrom("taskTriggers").select("taskId").where("triggerId", "=", triggerId).execute();
    if (caused.length < MAX_TASKS_UNASKED) continue;
    throw new Rejection("too_many", `One message has led to ${caused.length} tasks. Ask the owner before you go on.`);
  }
  const id = newId("task");
  await createSession(tx, id, "worker", "paused");
  const task = await tx.db
    .insertInto("tasks")
    .values({
      ...given,
      id,
      machineId: machine.id,
      trust: origin.trust,
      state: machine.linkId ? "queued" : "waiting_machine",
      createdAt: tx.now,
    })
    .returningAll()
    .executeTakeFirstOrThrow();
  await linkTriggers(tx, id, origin);
  await append(tx, id, { kind: "input", source: "brief", text: briefing(task, machine) }, "waking");
  publishTask(tx, task);
  if (!machine.linkId) await announceWait(tx, task, machine.name);
  return task;
}

function briefing({ title, brief, folder }: Task, machine: Machine): string {
  const { platform, workspaces } = infoOf(machine);
  const place = [`Machine: ${machine.name}${platform && ` (${platform})`}`];
  if (workspaces.length > 0) place.push(`Workspaces: ${workspaces.join(", ")}`);
  place.push(`Your folder: ${folder || (workspaces[0] ?? "the machine's first workspace")}`);
  return `[Task: ${title}]\n${brief}\n\n[${place.join(". ")}]`;
}

/** Whoever waits on those triggers now waits for the task too. */
export async function linkTriggers(tx: Tx, taskId: string, { triggerIds }: Origin): Promise<void> {
  for (const triggerId of triggerIds) {
    await tx.db
      .insertInto("taskTriggers")
      .values({ taskId, triggerId })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}

function publishTask(tx: Tx, { id, title, threadId, state, note, ...task }: Task): void {
  const awaitsApproval = (state === "waiting_user" && task.awaitsApproval === 1) || undefined;
  tx.publish({ type: "task", id, title, thread: threadId, state, note: note ?? undefined, awaitsApproval });
  tx.hint("tasks");
}

/** A compare-and-set on the state in which `task` was read. */
export async function changeTask(tx: Tx, task: Task, change: Partial<Task>): Promise<void> {
  publishTask(
    tx,
    await tx.db
      .updateTable("tasks")
      .set(change)
      .where("id", "=", task.id)
      .where("state", "=", task.state)
      .returningAll()
      .executeTakeFirstOrThrow(),
  );
}

/** A task says once that it waits for its machine, however often that comes and goes. */
export async function announceWait(tx: Tx, task: Task, machine: string): Promise<void> {
  await tx.db.updateTable("tasks").set({ waitAnnounced: 1 }).where("id", "=", task.id).execute();
  await announce(
    tx,
    task.threadId,
    `"${task.title}" is waiting for ${machine}, which is offline. It goes on by itself when ${machine} is back.`,
  );
}

function requireOpen(task: Task): void {
  if (task.endedAt !== null) throw new Rejection("conflict", `Task ${task.id} has already ended: it is ${task.state}.`);
}

/** Gives the Worker a new instruction or an answer, and resumes it if it was waiting for one. */
export async function steerTask(tx: Tx, task: Task, text: string, origin: Origin): Promise<void> {
  requireOpen(task);
  if (task.state === "paused" && !origin.asked)
    throw new Rejection("conflict", "Only the owner can resume a paused task.");
  const from = origin.trust !== "owner" ? "an outsider" : origin.asked ? "the owner" : "the Router, not the owner";
  await append(tx, task.id, { kind: "input", source: "steer", text: `[Message from ${from}]\n${text}` }, "waking");
  await linkTriggers(tx, task.id, origin);
  const resumes = task.state === "waiting_user" || task.state === "paused";
  const trust = origin.trust === "owner" ? task.trust : origin.trust;
  await changeTask(tx, task, {
    trust,
    ...(origin.asked && { steps: 0, refusals: 0 }),
    ...(resumes && { state: "working", note: null }),
  });
  if (resumes) await setSessionState(tx, task.id, "active");
}

/** Progress is for whoever is watching, unless it answers a message: then the thread hears it. */
export async function noteProgress(tx: Tx, task: Task, note: string, answers: boolean): Promise<void> {
  await changeTask(tx, task, { note });
  if (answers) await reportToRouter(tx, task, "reports", note);
}

export async function askOwner(tx: Tx, task: Task, question: string): Promise<void> {
  await changeTask(tx, task, { state: "waiting_user", awaitsApproval: 0, note: question });
  await reportToRouter(tx, task, "has a question", question);
}

/** Its running commands go on, and the Worker hears of their ends when it is resumed. */
export async function pauseTask(tx: Tx, task: Task, cause: string): Promise<void> {
  await changeTask(tx, task, { state: "paused", note: cause });
  await setSessionState(tx, task.id, "paused");
  await announce(
    tx,
    task.threadId,
    `"${task.title}" is paused. ${cause}\nTo resume it, tell me so or run \`farhand task steer ${task.id} continue\`.`,
  );
}

export async function finishTask(tx: Tx, task: Task, state: "done" | "failed", result: string): Promise<void> {
  await endTask(tx, task, state, result);
  await reportToRouter(tx, task, state === "done" ? "is done" : "failed", result);
}

/** Needs no model, so it works while one hangs. */
export async function cancelTask(tx: Tx, task: Task): Promise<void> {
  requireOpen(task);
  await endTask(tx, task, "cancelled", null);
  const machine = await getMachine(tx.db, task.machineId);
  const unconfirmed = !machine.linkId && (await openJobs(tx.db).where("scope", "=", task.id).executeTakeFirst());
  const caveat = unconfirmed ? ` Anything that it has running on ${machine.name} stops when that is back online.` : "";
  await announce(tx, task.threadId, `"${task.title}" was cancelled.${caveat}`);
}

async function endTask(tx: Tx, task: Task, state: TaskState, note: string | null): Promise<void> {
  await changeTask(tx, task, { state, note, endedAt: tx.now });
  await setSessionState(tx, task.id, "ended");
  await tx.db.deleteFrom("awaitedJobs").where("taskId", "=", task.id).execute();
  for (const { id } of await openJobs(tx.db).where("scope", "=", task.id).execute()) await stopJob(tx, id);
}

function reportToRouter(tx: Tx, { id, title, threadId, trust }: Task, verb: string, text: string): Promise<void> {
  return tellRouter(
    tx,
    { source: "report", text: `[Task ${id} "${title}" of thread ${threadId} ${verb}]\n${text}` },
    {
      threadId,
      trust,
      taskId: id,
      marks: [id, title, text.slice(0, MARK_LENGTH)].map((mark) => mark.split("\n")[0]).join("\n"),
      fallback: `"${title}" (${id}) ${verb}:\n${text}`,
    },
  );
}
