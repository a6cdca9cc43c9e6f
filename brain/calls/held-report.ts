/** A report that was sent in the same turn as edits. It is held until they succeed, and dropped if one fails. */
import type { CallRef } from "../sessions/events.ts";
import { readLog } from "../sessions/log.ts";
import { append } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import { finishTask, getTask, noteProgress } from "../tasks/tasks.ts";

interface HeldReport {
  call: CallRef;
  status: "waiting" | "done" | "failed";
  text: string;
  serveMinutes?: number | undefined;
}

export const TOLD_OF_WAIT = "The owner has been told. A message or a job's end wakes you.";

const setHeld = (tx: Tx, taskId: string, heldReport: string | null) =>
  tx.db.updateTable("tasks").set({ heldReport }).where("id", "=", taskId).execute();

export async function holdReport(tx: Tx, taskId: string, report: HeldReport): Promise<void> {
  await setHeld(tx, taskId, JSON.stringify(report));
}

/** Call once every other call of the turn has its result. Returns whether the turn had a held report. */
export async function settleHeldReport(tx: Tx, taskId: string, replySeq: number): Promise<boolean> {
  const task = await getTask(tx.db, taskId);
  const held: HeldReport | null = JSON.parse(task.heldReport ?? "null");
  if (held?.call.reply !== replySeq) return false;
  await setHeld(tx, taskId, null);

  const since = await readLog(tx.db, taskId, replySeq);
  const refusal = since.some((event) => event.kind === "result" && event.isError)
    ? "another call in that turn failed."
    : since.some(({ kind }) => kind === "input" || kind === "reply")
      ? "something new has come. Take it into account, then report."
      : undefined;
  const text = refusal ? `Not reported: ${refusal}` : held.status === "waiting" ? TOLD_OF_WAIT : "Reported.";
  await append(
    tx,
    taskId,
    { kind: "result", call: held.call, text, isError: Boolean(refusal) },
    refusal ? "waking" : "passive",
  );
  if (refusal) return true;
  if (held.status === "waiting") await noteProgress(tx, task, held.text, true);
  else await finishTask(tx, task, held.status, held.text, { serveMinutes: held.serveMinutes });
  return true;
}
