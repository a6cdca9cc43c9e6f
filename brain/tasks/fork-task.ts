import { getMachine } from "../machines/machines.ts";
import { copyLog, type ForkPoint } from "../sessions/copy.ts";
import { append } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { copyAttachments } from "./attachments.ts";
import { getFolder } from "./folder-record.ts";
import { presetOf } from "./presets.ts";
import { getTask, insertTask, instruct, instructionsOf, type Task } from "./tasks.ts";
import { copyWaits } from "./waits.ts";

const FORK_NOTICE =
  "[This is a fork of the task. No job or program that you started above is yours now, and files may not be as you left them.]";

/**
 * Starts a new task from a step of another task, which is left unchanged. The fork gets a fresh folder, made from the
 * one that the original task named.
 */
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
  await copyWaits(tx, parent.id, task.id);
  await copyAttachments(tx, parent.id, task.id);
  await append(tx, task.id, { kind: "input", source: "notice", text: FORK_NOTICE }, "waking");
  if (change.instruction) await instruct(tx, task.id, "steer", `[Message from the owner]\n${change.instruction}`);
  return task;
}
