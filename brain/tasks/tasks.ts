import { openJobs, stopJob } from "../machines/jobs.ts";
import { getMachine, infoOf, type Machine } from "../machines/machines.ts";
import { ofSession, renewCap } from "../models/budget.ts";
import { copyLog, type ForkPoint } from "../sessions/copy.ts";
import { append, changeSession, createSession, getSession, setSessionState, TASK_CAP } from "../sessions/sessions.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Place, Row, TaskState, Trust } from "../store/tables.ts";
import { announce, tellRouter } from "../triggers/inbox.ts";
import { getFolder } from "./folders/folders.ts";
import { type NamedPreset, presetOf } from "./presets.ts";

/** A task's life cycle. What time and machines do to a task is in advance.ts. */

const MAX_OPEN_TASKS = 1000;
/** Keeps a Router that answers every report with another task from going on for ever. */
const MAX_TASKS_UNASKED = 20;
const MARK_LENGTH = 40;
const IN_A_CLONE =
  "\n[It worked in a clone. The owner is told separately of any changes, which reach their checkout only once accepted.]";
const FORK_NOTICE =
  "[This is a fork of the task. No job that you started above is yours now, and files may not be as you left them.]";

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
  preset?: NamedPreset;
  place?: Place | undefined;
}

export async function getTask(db: Db, id: string): Promise<Task> {
  const task = await db.selectFrom("tasks").selectAll().where("id", "=", id).executeTakeFirst();
  if (!task) throw new Rejection("not_found", `There is no task "${id}".`);
  return task;
}

export function openTasks(db: Db) {
  return db.selectFrom("tasks").where("tasks.endedAt", "is", null);
}

export async function createTask(tx: Tx, given: NewTask, origin: Origin): Promise<Task> {
  const task = await insertTask(tx, given, origin);
  await instruct(tx, task.id, "brief", briefing(task, given.machine));
  return task;
}

/** A new task that goes on from a step of another, in a folder made afresh from the one that was named. The other is left as it is. */
export async function forkTask(
  tx: Tx,
  point: ForkPoint,
  change: { instruction?: string; model?: string },
): Promise<Task> {
  const parent = await getTask(tx.db, point.parent.id);
  const { title, brief, threadId, trust, machineId } = parent;
  const { asked: folder, place } = await getFolder(tx.db, parent.id);
  const machine = await getMachine(tx.db, machineId);
  if (machine.revokedAt !== null) throw new Rejection("conflict", `Its machine, ${machine.name}, was revoked.`);
  const task = await insertTask(
    tx,
    { title: `${title} (fork)`, brief, folder, threadId, machine, place, preset: presetOf(parent) },
    { trust, triggerIds: [], asked: true },
  );
  await copyLog(tx, task.id, point, change.model);
  for (const earlier of await instructionsOf(tx.db, point.parent.id)) {
    if (earlier.seq <= point.read)
      await tx.db
        .insertInto("instructions")
        .values({ ...earlier, taskId: task.id })
        .execute();
  }
  await append(tx, task.id, { kind: "input", source: "notice", text: FORK_NOTICE }, "waking");
  if (change.instruction) await instruct(tx, task.id, "steer", `[Message from the owner]\n${change.instruction}`);
  return task;
}

/** Kept apart from the log as well, so that no compaction or pruning can lose it. */
async function instruct(tx: Tx, taskId: string, source: "brief" | "steer", text: string): Promise<void> {
  const seq = await append(tx, taskId, { kind: "input", source, text }, "waking");
  await tx.db.insertInto("instructions").values({ taskId, seq, text }).execute();
}

/** The brief first. */
export function instructionsOf(db: Db, taskId: string) {
  return db.selectFrom("instructions").select(["seq", "text"]).where("taskId", "=", taskId).orderBy("seq").execute();
}

/** The Worker stays paused until the task's machine is online, there is room for it, and its folder is ready. */
async function insertTask(tx: Tx, wanted: NewTask, origin: Origin): Promise<Task> {
  const { machine, place = "own", preset = { name: "standard" }, ...given } = wanted;
  if (place === "in_place" && origin.trust !== "owner")
    throw new Rejection("forbidden", "Work that may rest on an outsider's word is never in place. Leave place out.");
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
      preset: JSON.stringify(preset),
      trust: origin.trust,
      state: machine.linkId ? "queued" : "waiting_machine",
      createdAt: tx.now,
    })
    .returningAll()
    .executeTakeFirstOrThrow();
  const outsiders = origin.trust === "owner" ? 0 : 1;
  await tx.db.insertInto("folders").values({ taskId: id, place, asked: given.folder, outsiders }).execute();
  if (preset.model) await changeSession(tx, id, { model: preset.model });
  await linkTriggers(tx, id, origin);
  publishTask(tx, task);
  if (!machine.linkId) await announceWait(tx, task, machine.name);
  return task;
}

function briefing({ title, brief }: Task, machine: Machine): string {
  const { platform, workspaces } = infoOf(machine);
  const place = [`Machine: ${machine.name}${platform && ` (${platform})`}`];
  if (workspaces.length > 0) place.push(`Workspaces: ${workspaces.join(", ")}`);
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
  if (presetOf(task).command && (await getFolder(tx.db, task.id)).state === "ready")
    throw new Rejection(
      "conflict",
      "Another agent has it and takes no messages. Stop it, or send it back once it ends.",
    );
  const session = await getSession(tx.db, task.id);
  const isOwners = origin.asked && origin.trust === "owner";
  if (task.state === "paused" && session.state === "paused" && !isOwners)
    throw new Rejection("conflict", "Only the owner can resume a paused task.");
  if (session.trouble === TASK_CAP) await renewCap(tx, ofSession(task.id));
  const from = origin.trust !== "owner" ? "an outsider" : origin.asked ? "the owner" : "the Router, not the owner";
  await instruct(tx, task.id, "steer", `[Message from ${from}]\n${text}`);
  await linkTriggers(tx, task.id, origin);
  const resumes = task.state === "waiting_user" || task.state === "paused";
  const trust = origin.trust === "owner" ? task.trust : origin.trust;
  await changeTask(tx, task, {
    trust,
    ...(origin.asked && { steps: 0, refusals: 0 }),
    ...(resumes && { state: "working", note: null }),
  });
  if (resumes && (await getFolder(tx.db, task.id)).state === "ready") await setSessionState(tx, task.id, "active");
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

/** Shows a task as paused while its session waits out a trouble that it may share with others. */
export async function holdTask(tx: Tx, task: Task, cause: string, tell: boolean): Promise<void> {
  const isShown = task.state === "waiting_user" || (task.state === "paused" && task.note === cause);
  if (!isShown) await changeTask(tx, task, { state: "paused", note: cause });
  if (tell)
    await announce(
      tx,
      task.threadId,
      `"${task.title}" is paused, like any task that meets the same. ${cause}\nThey go on by themselves once that is over.`,
    );
}

/** For a task whose session is stepping again. */
export async function releaseTask(tx: Tx, task: Task): Promise<void> {
  if (task.state === "paused") await changeTask(tx, task, { state: "working", note: null });
}

export async function finishTask(tx: Tx, task: Task, state: "done" | "failed", result: string): Promise<void> {
  await endTask(tx, task, state, result);
  const { kind } = await getFolder(tx.db, task.id);
  await reportToRouter(tx, task, state === "done" ? "is done" : "failed", result, kind === "clone" ? IN_A_CLONE : "");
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
  await tx.db.deleteFrom("errands").where("taskId", "=", task.id).execute();
  for (const { id } of await openJobs(tx.db).where("scope", "=", task.id).execute()) await stopJob(tx, id);
  tx.hint("awaited-jobs");
}

function reportToRouter(
  tx: Tx,
  { id, title, threadId, trust }: Task,
  verb: string,
  text: string,
  aside = "",
): Promise<void> {
  return tellRouter(
    tx,
    { source: "report", text: `[Task ${id} "${title}" of thread ${threadId} ${verb}]\n${text}${aside}` },
    {
      threadId,
      trust,
      taskId: id,
      marks: [id, title, text.slice(0, MARK_LENGTH)].map((mark) => mark.split("\n")[0]).join("\n"),
      fallback: `"${title}" (${id}) ${verb}:\n${text}`,
    },
  );
}
