import { getMachine } from "../machines/machines.ts";
import { ofSession, renewCap } from "../models/budget.ts";
import { getSession, setSessionState } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { changeFolder, getFolder } from "./folders/folders.ts";
import { presetOf } from "./presets.ts";
import { changeTask, getTask, type Origin, steerTask, type Task } from "./tasks.ts";

/** Gives an ended task back to its Worker, with all that it knew and the changes that it made. Only a person can. */
export async function reopenTask(tx: Tx, task: Task, text: string, origin: Origin): Promise<void> {
  if (!origin.asked) throw new Rejection("forbidden", `Task ${task.id} has ended, and only a person can send it back.`);
  const { prunedSeq, lastSeq } = await getSession(tx.db, task.id);
  if (prunedSeq === lastSeq)
    throw new Rejection("conflict", `The log of ${task.id} is past retention. Start a new task.`);
  const { name, revokedAt } = await getMachine(tx.db, task.machineId);
  if (revokedAt !== null) throw new Rejection("conflict", `Its machine, ${name}, was revoked.`);
  const { state, chore, place, kind, outsiders, review, inCheckout } = await getFolder(tx.db, task.id);
  // Its patch is the only copy of them, and may hold edits of the owner's.
  if (kind === "in_place" && (chore === "undo" || (review === "pending" && !inCheckout)))
    throw new Rejection("conflict", `The changes of ${task.id} are undone. Apply or discard them first.`);
  if (origin.trust !== "owner" && !outsiders && (place === "in_place" || kind === "plain"))
    throw new Rejection(
      "forbidden",
      `${task.id} worked in place, so only the owner can send it back. Start a new task.`,
    );
  const isAsItWas = state === "ready" && !chore;
  if (isAsItWas && presetOf(task).command)
    throw new Rejection("conflict", "Its end is still being recorded. Try again.");

  await changeFolder(tx, task.id, { review: null, removeAt: null, ...(!isAsItWas && { state: "unprepared" }) });
  await changeTask(tx, task, { state: task.startedAt === null ? "queued" : "working", note: null, endedAt: null });
  await setSessionState(tx, task.id, isAsItWas ? "active" : "paused");
  if (origin.trust === "owner") await renewCap(tx, ofSession(task.id));
  await steerTask(tx, await getTask(tx.db, task.id), text, origin);
}
