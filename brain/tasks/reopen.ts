import { quoted } from "../../common/literal.ts";
import { getMachine } from "../machines/machines.ts";
import { ofSession, renewCap } from "../models/budget.ts";
import { append, getSession, setSessionState } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Trust } from "../store/tables.ts";
import { announce } from "../threads/notices.ts";
import { changeFolder, type Folder, getFolder } from "./folder-record.ts";
import { isHandedOver } from "./presets.ts";
import { stopServers } from "./servers.ts";
import { changeTask, getTask, type Origin, steerTask, type Task } from "./tasks.ts";
import { heirsOf } from "./waits.ts";

const SERVERS_STOPPED = "[The servers that you left running have been stopped.]";

const isAsItWas = ({ state, chore }: Folder) => state === "ready" && !chore;

export async function obstacleToReopening(db: Db, task: Task, trust: Trust): Promise<Rejection | undefined> {
  const { prunedSeq, lastSeq } = await getSession(db, task.id);
  if (prunedSeq === lastSeq)
    return new Rejection("conflict", `The log of ${task.id} is past retention. Start a new task.`);
  const { name, revokedAt } = await getMachine(db, task.machineId);
  if (revokedAt !== null) return new Rejection("conflict", `Its machine, ${name}, was revoked.`);
  const folder = await getFolder(db, task.id);
  const { chore, place, kind, outsiders, review, inCheckout } = folder;
  // The task's patch is the only copy of its undone changes, and may hold the owner's own edits too.
  if ((kind === "in_place" || kind === "plain") && (chore === "undo" || (review === "pending" && !inCheckout)))
    return new Rejection("conflict", `The changes of ${task.id} are undone. Apply or discard them first.`);
  if (trust !== "owner" && task.state === "cancelled")
    return new Rejection("forbidden", `${task.id} was cancelled, so only the owner can send it back.`);
  if (trust !== "owner" && !outsiders && (place === "in_place" || kind === "plain"))
    return new Rejection(
      "forbidden",
      `${task.id} worked in place, so only the owner can send it back. Start a new task.`,
    );
  if (isAsItWas(folder) && isHandedOver(task))
    return new Rejection("conflict", "Its end is still being recorded. Try again.");
  return undefined;
}

/**
 * Reopens an ended task. Check `obstacleToReopening` first, and give the Worker an instruction afterwards. A task that
 * worked ahead becomes an ordinary one.
 */
export async function reopen(tx: Tx, task: Task, trust: Trust): Promise<void> {
  if (await stopServers(tx, task.id))
    await append(tx, task.id, { kind: "input", source: "notice", text: SERVERS_STOPPED }, "passive");
  const isReady = isAsItWas(await getFolder(tx.db, task.id));
  await changeFolder(tx, task.id, {
    review: null,
    removeAt: null,
    conflicts: 0,
    acceptedWith: null,
    dueVerdict: null,
    ...(isReady ? { servesUntil: null } : { state: "unprepared" }),
  });
  const state = task.startedAt === null ? "queued" : "working";
  await changeTask(tx, task, { state, note: null, endedAt: null, isAhead: 0 });
  await setSessionState(tx, task.id, isReady ? "active" : "paused");
  if (trust === "owner") await renewCap(tx, ofSession(task.id));
  await tx.db.updateTable("taskWaits").set({ isWaived: 0 }).where("earlierId", "=", task.id).execute();
  for (const { title } of await heirsOf(tx.db, task.id)) {
    const text = `${quoted(title)} started from ${quoted(task.title)} as it was, and doesn't get what that changes now. You can accept both, in either order.`;
    await announce(tx, task.threadId, text);
  }
}

/** Gives an ended task back to its Worker, with all that it knew and the changes that it made. Only a person can. */
export async function reopenTask(tx: Tx, task: Task, text: string, origin: Origin): Promise<void> {
  if (!origin.asked) throw new Rejection("forbidden", `Task ${task.id} has ended, and only a person can send it back.`);
  const obstacle = await obstacleToReopening(tx.db, task, origin.trust);
  if (obstacle) throw obstacle;
  await reopen(tx, task, origin.trust);
  await steerTask(tx, await getTask(tx.db, task.id), text, origin);
}
