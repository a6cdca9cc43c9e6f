import { counted } from "../../common/amounts.ts";
import { quoted } from "../../common/literal.ts";
import { visibleLine } from "../../common/visible.ts";
import { openJobs, stopJob } from "../machines/jobs.ts";
import { getMachine, type Machine } from "../machines/machines.ts";
import { ofSession, renewCap } from "../models/budget.ts";
import { append, changeSession, createSession, getSession, setSessionState, TASK_CAP } from "../sessions/sessions.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Place, Row, TaskState, Trust } from "../store/tables.ts";
import { asData } from "../threads/as-data.ts";
import { alertOwner, announce, postForRouter } from "../threads/notices.ts";
import { getThread } from "../threads/threads.ts";
import { subscribe } from "../triggers/subscriptions.ts";
import { passAttachments, resetAttachments } from "./attachments.ts";
import { briefing } from "./briefing.ts";
import { getFolder } from "./folder-record.ts";
import { followersOf, tellFollowers } from "./followers.ts";
import { isHandedOver, type NamedPreset, presetOf } from "./presets.ts";
import { reportToRouter } from "./reports.ts";
import { leaveServers, stopServers } from "./servers.ts";

/** A task's life cycle. What time and machines do to a task is in brain/upkeep. */

const MAX_OPEN_TASKS = 1000;
/** Keeps a Router that answers every report with another task from going on for ever. */
const MAX_TASKS_UNASKED = 20;
const MAX_TASKS_AHEAD = 5;

export type Task = Row<"tasks">;

/** Who an instruction comes from, and how far it is trusted. */
export interface Origin {
  trust: Trust;
  triggerIds: string[];
  /** A person has just spoken. Otherwise the Router is acting on a report, by itself. */
  asked: boolean;
  /** The person wrote in the task's thread, but not to the agent. */
  isAside?: boolean;
}

interface NewTask extends Pick<Task, "title" | "brief" | "folder" | "threadId"> {
  machine: Machine;
  preset?: NamedPreset;
  place?: Place | undefined;
  isAhead?: boolean | undefined;
  routerFollows?: Task["routerFollows"];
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
  const thread = await getThread(tx.db, task.threadId);
  await instruct(tx, task.id, "brief", briefing(task, given.machine, thread));
  if (!task.isAhead) await passAttachments(tx, task, task.brief, origin);
  const wouldOverhear = task.trust !== "owner" && thread.isOwners && thread.style !== "mute";
  if (!thread.isLobby && !task.isAhead && !wouldOverhear) await subscribe(tx, task, thread.id);
  return task;
}

/** Logs an instruction. It is also stored outside the log, so that no compaction or pruning can lose it. */
export async function instruct(tx: Tx, taskId: string, source: "brief" | "steer", text: string): Promise<void> {
  const seq = await append(tx, taskId, { kind: "input", source, text }, "waking");
  await tx.db.insertInto("instructions").values({ taskId, seq, text }).execute();
}

/** A task's instructions in order, starting with its brief. */
export function instructionsOf(db: Db, taskId: string) {
  return db.selectFrom("instructions").select(["seq", "text"]).where("taskId", "=", taskId).orderBy("seq").execute();
}

/** The Worker stays paused until the task's machine is online, there is room for it, and its folder is ready. */
export async function insertTask(tx: Tx, wanted: NewTask, origin: Origin): Promise<Task> {
  const { machine, place = "own", preset = { name: "standard" }, isAhead, ...given } = wanted;
  const trust = isAhead ? "outsider" : origin.trust;
  if (place === "in_place" && trust !== "owner")
    throw new Rejection("forbidden", "Work that may rest on an outsider's word is never in place. Leave place out.");
  if (isAhead && (preset.command || preset.agent))
    throw new Rejection("forbidden", "Another agent can't work ahead: it has no cap.");
  if (isAhead && (await openTasks(tx.db).select("id").where("isAhead", "=", 1).execute()).length >= MAX_TASKS_AHEAD)
    throw new Rejection("too_many", `${MAX_TASKS_AHEAD} tasks are working ahead already. Let this one go.`);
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
      title: visibleLine(given.title),
      id,
      machineId: machine.id,
      preset: JSON.stringify(preset),
      trust,
      isAhead: isAhead ? 1 : 0,
      state: machine.linkId ? "queued" : "waiting_machine",
      createdAt: tx.now,
    })
    .returningAll()
    .executeTakeFirstOrThrow();
  const outsiders = trust === "owner" ? 0 : 1;
  await tx.db.insertInto("folders").values({ taskId: id, place, asked: given.folder, outsiders }).execute();
  if (preset.model) await changeSession(tx, id, { model: preset.model });
  await linkTriggers(tx, id, origin);
  await publishTask(tx, task);
  if (!machine.linkId) await announceWait(tx, task, machine.name);
  return task;
}

/** Whoever waits on those triggers now waits for the task too. */
export async function linkTriggers(
  tx: Tx,
  taskId: string,
  { triggerIds }: Origin,
  { awaitsEnd }: Pick<Row<"taskTriggers">, "awaitsEnd"> = { awaitsEnd: 1 },
): Promise<void> {
  for (const triggerId of triggerIds) {
    await tx.db
      .insertInto("taskTriggers")
      .values({ taskId, triggerId, awaitsEnd })
      .onConflict((conflict) => conflict.columns(["triggerId", "taskId"]).doUpdateSet({ awaitsEnd }))
      .execute();
  }
}

async function publishTask(tx: Tx, { id, title, threadId, state, note, ...task }: Task): Promise<void> {
  const others = await followersOf(tx.db, { id, threadId });
  const followers = others.length > 0 ? others : undefined;
  const awaitsApproval = (state === "waiting_user" && task.awaitsApproval === 1) || undefined;
  tx.publish({ type: "task", id, title, thread: threadId, state, note: note ?? undefined, awaitsApproval, followers });
  tx.hint("tasks");
  tx.hint(`task:${id}`);
}

/** A compare-and-set on the state in which `task` was read. */
export async function changeTask(tx: Tx, task: Task, change: Partial<Task>): Promise<void> {
  await publishTask(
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

/** A task announces its wait only once, however often the machine comes and goes. `why` follows the word "which". */
export async function announceWait(
  tx: Tx,
  task: Task,
  machine: string,
  why = `is offline. It goes on by itself when ${machine} is back.`,
): Promise<void> {
  await tx.db.updateTable("tasks").set({ waitAnnounced: 1 }).where("id", "=", task.id).execute();
  if (task.isAhead) return;
  await announce(tx, task.threadId, `${quoted(task.title)} is waiting for ${machine}, which ${why}`);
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
  if (!(await mayResume(tx.db, task, origin))) {
    const what = task.state === "paused" ? "resume a paused task" : "answer its question";
    throw new Rejection("conflict", `Only the owner can ${what}.`);
  }
  const from = origin.trust !== "owner" ? "an outsider" : origin.asked ? "the owner" : "the Router, not the owner";
  await tellWorker(tx, task, `[Message from ${from}]\n${asData(origin.trust, text)}`, origin);
}

/**
 * Whether this origin may resume the task. On GitHub, by mail or with a token, an outsider may answer the question of a
 * task that an outsider began. An outsider can't end any other wait.
 */
export async function mayResume(db: Db, task: Task, { trust, asked }: Origin): Promise<boolean> {
  if (task.state === "paused")
    return (asked && trust === "owner") || (await getSession(db, task.id)).state !== "paused";
  if (task.state !== "waiting_user" || task.awaitsApproval || trust === "owner") return true;
  const { style } = await getThread(db, task.threadId);
  return (await getFolder(db, task.id)).outsiders === 1 && (style === "letter" || style === "token");
}

/** Gives the Worker an instruction. Check `mayResume` first. Only a message from the owner resets the task's limits. */
export async function tellWorker(tx: Tx, task: Task, text: string, origin: Origin): Promise<void> {
  if ((await getSession(tx.db, task.id)).trouble === TASK_CAP) await renewCap(tx, ofSession(task.id));
  await instruct(tx, task.id, "steer", text);
  await linkTriggers(tx, task.id, origin);
  await passAttachments(tx, task, text, origin);
  // The Watchdog's verdict was based on the earlier instructions.
  if (origin.trust === "owner") await tx.db.deleteFrom("judgements").where("taskId", "=", task.id).execute();
  const resumes = task.state === "waiting_user" || task.state === "paused";
  await changeTask(tx, task, {
    trust: origin.trust === "owner" ? task.trust : origin.trust,
    owesWord: origin.isAside ? task.owesWord : 1,
    ...(origin.asked && origin.trust === "owner" && { steps: 0, refusals: 0, allRefusals: 0, isAhead: 0 }),
    ...(resumes && { state: "working", note: null }),
  });
  if (resumes && !isHandedOver(task) && (await getFolder(tx.db, task.id)).state === "ready")
    await setSessionState(tx, task.id, "active");
}

/** Records progress for whoever is watching. If it `answers` a message, it is also reported to the thread. */
export async function noteProgress(tx: Tx, task: Task, note: string, answers: boolean): Promise<void> {
  await changeTask(tx, task, { note });
  if (answers) await reportToRouter(tx, task, "progress", note);
}

export async function askOwner(tx: Tx, task: Task, question: string): Promise<void> {
  if (task.isAhead) return endTask(tx, task, "cancelled", question);
  await changeTask(tx, task, { state: "waiting_user", awaitsApproval: 0, note: question });
  await reportToRouter(tx, task, "question", question);
}

/** Its running commands go on, and the Worker hears of their ends when it is resumed. */
export async function pauseTask(tx: Tx, task: Task, cause: string): Promise<void> {
  if (task.isAhead) return endTask(tx, task, "cancelled", cause);
  await changeTask(tx, task, { state: "paused", note: cause });
  await setSessionState(tx, task.id, "paused");
  const text = `${quoted(task.title)} is paused. ${cause}\nTo resume it, tell me so or run \`farhand task steer ${task.id} continue\`.`;
  await alertOwner(tx, task.threadId, text);
  await tellFollowers(tx, task, text);
}

/** Shows a task as paused while its session waits out a failure that may affect other sessions too. */
export async function holdTask(tx: Tx, task: Task, cause: string, tell: boolean): Promise<void> {
  const isShown = task.state === "waiting_user" || (task.state === "paused" && task.note === cause);
  if (!isShown) await changeTask(tx, task, { state: "paused", note: cause });
  const who = task.isAhead ? "Tasks are paused" : `${quoted(task.title)} is paused, like any task that meets the same`;
  if (tell) await announce(tx, task.threadId, `${who}. ${cause}\nThey go on by themselves once that is over.`);
}

/** Undoes `holdTask` once the task's session is stepping again. */
export async function releaseTask(tx: Tx, task: Task): Promise<void> {
  if (task.state === "paused") await changeTask(tx, task, { state: "working", note: null });
}

/**
 * `isRaw` means that the result holds more than the Worker meant for the thread. The task's background commands keep
 * running for `serveMinutes`.
 */
export async function finishTask(
  tx: Tx,
  task: Task,
  state: "done" | "failed",
  result: string,
  { isRaw = false, serveMinutes = 0 } = {},
): Promise<void> {
  const servers = serveMinutes > 0 ? await leaveServers(tx, task, serveMinutes) : [];
  await endTask(tx, task, state, result, servers);
  await reportToRouter(tx, task, state, result, isRaw);
  if (servers.length === 0) return;
  const lasts = `for ${counted(serveMinutes, "minute")}, or until your verdict`;
  const ways = `Open it from the task's page in the dashboard, or with \`farhand forward ${task.id} PORT\`.`;
  await alertOwner(tx, task.threadId, `${quoted(task.title)} leaves its server running ${lasts}. ${ways}`);
}

/**
 * Needs no model, so it works even while a model call hangs. If the task has ended, this stops the servers that it
 * left.
 */
export async function cancelTask(tx: Tx, task: Task): Promise<void> {
  if (task.endedAt !== null && (await stopServers(tx, task.id)))
    return announce(tx, task.threadId, `The server of ${quoted(task.title)} is being stopped.`);
  requireOpen(task);
  await endTask(tx, task, "cancelled", null);
  if (task.isAhead) return;
  const machine = await getMachine(tx.db, task.machineId);
  const { isOwners } = await getThread(tx.db, task.threadId);
  const unconfirmed =
    isOwners && !machine.linkId && (await openJobs(tx.db).where("scope", "=", task.id).executeTakeFirst());
  const caveat = unconfirmed ? ` Anything that it has running on ${machine.name} stops when that is back online.` : "";
  await postForRouter(tx, task.threadId, `${quoted(task.title)} was cancelled.${caveat}`);
  await tellFollowers(tx, task, `${quoted(task.title)} was cancelled.${caveat}`, { isLast: true });
}

async function endTask(
  tx: Tx,
  task: Task,
  state: TaskState,
  note: string | null,
  spared: string[] = [],
): Promise<void> {
  // A Router hears of it, and tasks on other machines may be waiting for it.
  tx.requireExclusive();
  await changeTask(tx, task, { state, note, endedAt: tx.now, owesWord: 0 });
  await setSessionState(tx, task.id, "ended");
  await tx.db.deleteFrom("awaitedJobs").where("taskId", "=", task.id).execute();
  await resetAttachments(tx, task.id);
  await tx.db.deleteFrom("errands").where("taskId", "=", task.id).execute();
  await tx.db.deleteFrom("programs").where("taskId", "=", task.id).execute();
  for (const { id } of await openJobs(tx.db).where("scope", "=", task.id).execute())
    if (!spared.includes(id)) await stopJob(tx, id);
}
