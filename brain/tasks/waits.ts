/**
 * A task can wait for earlier ones. It stays queued until they are done, and then gets their reports.
 * It can name only tasks that already exist, so waits never form a cycle.
 */
import { quoted } from "../../common/literal.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import { isPrivate } from "../threads/routers.ts";
import { getThread } from "../threads/threads.ts";
import { passHandedFiles } from "./attachments.ts";
import { changeFolder, getFolder } from "./folder-record.ts";
import { mayHearFrom, reportAsData } from "./hearing.ts";
import { presetOf } from "./presets.ts";
import { changeTask, finishTask, getTask, instruct, type Task } from "./tasks.ts";

/** This limit includes the tasks that are waited for indirectly, through a read-only task. */
const MAX_WAITS = 100;

/** The waits of the open tasks that haven't started, with how each earlier task stands. */
const openWaits = (db: Db) =>
  db
    .selectFrom("taskWaits")
    .innerJoin("tasks as later", "later.id", "taskWaits.taskId")
    .innerJoin("tasks as earlier", "earlier.id", "earlierId")
    .innerJoin("folders", "folders.taskId", "earlierId")
    .select(["taskWaits.taskId", "earlierId", "isWaived", "earlier.state", "earlier.endedAt", "earlier.trust"])
    .select(["folders.state as folderState", "kind", "chore", "review", "changes", "inCheckout"])
    .select(["earlier.machineId as earlierMachine", "later.machineId as laterMachine"])
    .where("later.startedAt", "is", null)
    .where("later.endedAt", "is", null)
    .orderBy("later.createdAt")
    .orderBy("earlier.createdAt");

type Wait = Awaited<ReturnType<ReturnType<typeof openWaits>["execute"]>>[number];

const isInCloneNearby = (wait: Wait) => wait.kind === "clone" && wait.earlierMachine === wait.laterMachine;

/** Changes can be passed on only once they are listed, and while no accept or undo of them is under way. */
const isOver = (wait: Wait) =>
  wait.endedAt !== null &&
  (!isInCloneNearby(wait) || (!wait.chore && (wait.folderState === "sealed" || wait.folderState === "removed")));

const hasChanges = (wait: Wait) =>
  isInCloneNearby(wait) &&
  wait.folderState === "sealed" &&
  wait.changes !== null &&
  wait.review !== "discarded" &&
  !wait.inCheckout;

/** Why an earlier task can't be built on, in words that follow its title. */
function flawOf(wait: Wait): string | undefined {
  if (wait.isWaived) return undefined;
  if (wait.state === "failed") return "failed";
  if (wait.state === "cancelled") return "was cancelled";
  if (wait.review === "discarded") return "had its changes discarded";
  const isUnlisted = isOver(wait) && isInCloneNearby(wait) && wait.review === "pending" && wait.changes === null;
  return isUnlisted ? "has changes that couldn't be listed" : undefined;
}

/** Makes a new task wait for the `earlier` ones. */
export async function waitForTasks(tx: Tx, task: Task, earlier: Task[]): Promise<void> {
  if (earlier.length === 0) return;
  const ids = new Set(earlier.map(({ id }) => id));
  // A read-only task keeps no changes, so those that it started from are passed on instead.
  for (const { id } of earlier.filter((one) => presetOf(one).profile === "read-only")) {
    const before = await tx.db.selectFrom("taskWaits").select("earlierId").where("taskId", "=", id).execute();
    for (const { earlierId } of before) ids.add(earlierId);
  }
  if (ids.size > MAX_WAITS) throw new Rejection("too_many", `A task can wait for at most ${MAX_WAITS} others.`);
  await tx.db
    .insertInto("taskWaits")
    .values([...ids].map((earlierId) => ({ taskId: task.id, earlierId })))
    .execute();
  await changeTask(tx, task, { note: `It waits for ${[...ids].join(", ")}.` });
}

/** A fork starts from the same earlier tasks as its parent, however they have ended since. */
export async function copyWaits({ db }: Tx, parentId: string, taskId: string): Promise<void> {
  const waits = await db.selectFrom("taskWaits").select("earlierId").where("taskId", "=", parentId).execute();
  for (const { earlierId } of waits)
    await db.insertInto("taskWaits").values({ taskId, earlierId, isWaived: 1 }).execute();
}

/**
 * The state of a task's waits. "failed" means that it can never start. `refusal` then says why, unless `flawOf` does.
 */
export interface Standing {
  state: "waiting" | "ready" | "failed";
  waits: Wait[];
  refusal: string | undefined;
}

/** The standing of each task that is waiting for others, by task id. */
export async function waitingTasks(db: Db): Promise<Map<string, Standing>> {
  const waitsByTask = new Map<string, Wait[]>();
  for (const wait of await openWaits(db).execute())
    waitsByTask.set(wait.taskId, [...(waitsByTask.get(wait.taskId) ?? []), wait]);
  const standings = new Map<string, Standing>();
  for (const [id, waits] of waitsByTask) {
    const isReady = waits.every(isOver);
    const isFlawed = waits.some(flawOf);
    const refusal = isReady && !isFlawed ? await refusalOf(db, await getTask(db, id), waits) : undefined;
    standings.set(id, { state: isFlawed || refusal ? "failed" : isReady ? "ready" : "waiting", waits, refusal });
  }
  return standings;
}

/** Checks trust again, because either task may have lost the owner's trust during the wait. */
async function refusalOf(db: Db, task: Task, waits: Wait[]): Promise<string | undefined> {
  const outsiders = waits.find(({ trust }) => trust !== "owner");
  if (outsiders && (await getFolder(db, task.id)).place === "in_place")
    return `${outsiders.earlierId} rests on an outsider's word, and such work is never in place.`;
  // Only the owner reads a private thread, so a task there may continue the work of any one outsiders' thread.
  const carriesOn = outsiders && isPrivate(await getThread(db, task.threadId));
  const { threadId } = carriesOn ? await getTask(db, outsiders.earlierId) : task;
  const listener = { threadId, trust: outsiders?.trust ?? task.trust };
  for (const { earlierId } of waits) {
    if (!(await mayHearFrom(db, listener, await getTask(db, earlierId))))
      return `it now rests on an outsider's word, so it can't be given the owner's work or another thread's, as in ${earlierId}.`;
  }
  return undefined;
}

export async function failWait(tx: Tx, id: string, { waits, refusal }: Standing): Promise<void> {
  const causes: string[] = [];
  for (const wait of waits.filter(flawOf)) {
    const { earlierId } = wait;
    causes.push(`${quoted((await getTask(tx.db, earlierId)).title)} (${earlierId}) ${flawOf(wait)}`);
    await changeWait(tx, wait).set({ isWaived: 1 }).execute();
  }
  const text = refusal
    ? `${refusal} Start a new task.`
    : `${causes.join(" and ")}. To try again, send that back and then this task. Send back only this one to start it regardless.`;
  await finishTask(tx, await getTask(tx.db, id), "failed", `It never started: ${text}`);
}

const changeWait = ({ db }: Tx, { taskId, earlierId }: Wait) =>
  db.updateTable("taskWaits").where("taskId", "=", taskId).where("earlierId", "=", earlierId);

/**
 * Call this as a ready task starts. It gets the earlier tasks' reports and handed files, and the lowest trust among
 * them.
 */
export async function endWaits(tx: Tx, task: Task): Promise<void> {
  const waits = await openWaits(tx.db).where("later.id", "=", task.id).execute();
  const mayKnowCause = isPrivate(await getThread(tx.db, task.threadId));
  const falls = task.trust === "owner" && waits.some(({ trust }) => trust !== "owner");
  const trust = falls ? "outsider" : task.trust;
  for (const wait of waits) {
    const earlier = await getTask(tx.db, wait.earlierId);
    const hasFiles = (await passHandedFiles(tx, task, trust, { column: "files.taskId", values: [earlier.id] })) > 0;
    // A failure's cause may reveal details of the owner's machine.
    const report = reportAsData(earlier.state === "done" || mayKnowCause ? earlier : { ...earlier, note: null });
    const missing = hasFiles ? "only the files that it sent are here" : "its files aren't here";
    const elsewhere = wait.earlierMachine === wait.laterMachine ? "" : `\n[It ran on another machine: ${missing}.]`;
    await instruct(tx, task.id, "brief", report + elsewhere);
    if (hasChanges(wait)) await changeWait(tx, wait).set({ givesChanges: 1 }).execute();
  }
  await changeTask(tx, task, { note: null, ...(falls && { trust: "outsider" }) });
  if (falls) await changeFolder(tx, task.id, { outsiders: 1 });
}

/** The tasks that started from a task's changes, and whose own are still undecided. */
export function heirsOf(db: Db, id: string) {
  return db
    .selectFrom("taskWaits")
    .innerJoin("tasks", "tasks.id", "taskWaits.taskId")
    .innerJoin("folders", "folders.taskId", "tasks.id")
    .select(["tasks.id", "title"])
    .where("earlierId", "=", id)
    .where("givesChanges", "=", 1)
    .where("origin", "=", db.selectFrom("folders").select("origin").where("taskId", "=", id))
    .where((row) => row.or([row("endedAt", "is", null), row("review", "=", "pending")]))
    .execute();
}
