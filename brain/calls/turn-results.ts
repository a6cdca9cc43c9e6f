/** Decides when the results of a turn's calls wake its Worker. Each wake costs a model call, so results are gathered. */
import type { Event } from "../sessions/events.ts";
import { append, wake, wakeAfter } from "../sessions/sessions.ts";
import type { Db, Tx } from "../store/store.ts";
import { settleHeldReport } from "./held-report.ts";
import { awaitedJobsOf, errandsOf, OPEN_CALLS } from "./open-calls.ts";

/** How long a result waits for the other calls of its turn. */
export const GATHER_MS = 5000;

/** What the turn at `replySeq` still waits for: calls that give a result, and commands in the foreground. */
export async function pendingOfTurn(db: Db, taskId: string, replySeq: number) {
  const isOfTurn = (call: { replySeq: number }) => call.replySeq === replySeq;
  const jobs = (await awaitedJobsOf(db, taskId)).filter((job) => isOfTurn(job) && !job.background);
  const errands = (await errandsOf(db, taskId)).filter(isOfTurn);
  const commands = jobs.filter(({ kind, reader }) => kind === "command" && !reader).length;
  const results = jobs.length - commands + errands.length;
  return { commands, results, all: commands + results };
}

/**
 * Logs a call's result. The call must no longer be awaited. With `canWait`, the event doesn't cause a step of its own,
 * because something later will wake the Worker.
 */
export async function logResult(
  tx: Tx,
  { taskId, replySeq }: { taskId: string; replySeq: number },
  event: Event,
  { canWait = false } = {},
): Promise<void> {
  const { openCalls, heldReport } = await tx.db
    .selectFrom("tasks")
    .select(["heldReport", OPEN_CALLS.as("openCalls")])
    .where("id", "=", taskId)
    .executeTakeFirstOrThrow();
  const isLast = openCalls === 0 && heldReport === null;
  await append(tx, taskId, event, isLast && !canWait ? "waking" : "passive");
  if (isLast) return;
  const pending = await pendingOfTurn(tx.db, taskId, replySeq);
  if (pending.results > 0) return;
  if (await settleHeldReport(tx, taskId, replySeq)) return;
  if (canWait) return;
  await (pending.commands > 0 ? wakeAfter(tx, taskId, GATHER_MS) : wake(tx, taskId));
}
