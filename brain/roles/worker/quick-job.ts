import { startTaskJob, type Waiting } from "../../calls/awaited-jobs.ts";
import type { Outcome, Turn } from "../../loop/tool.ts";
import type { Operation } from "../../machines/jobs.ts";
import type { CallRef } from "../../sessions/events.ts";

export const PENDING = { pending: "Not finished yet. Its result will come as a later message; don't repeat the call." };

/** Starts a job whose outcome becomes the result of the tool call. */
export async function quickJob(
  { tx, session }: Turn,
  call: CallRef,
  operation: Operation,
  how?: Waiting,
): Promise<Outcome> {
  await startTaskJob(tx, session, call, operation, how);
  return PENDING;
}
