import type { Outcome, Turn } from "../../loop/tool.ts";
import type { Operation } from "../../machines/jobs.ts";
import type { CallRef } from "../../sessions/events.ts";
import { startTaskJob } from "../../tasks/awaited-jobs.ts";

/** Starts a job whose end is the call's own result. */
export async function quickJob({ tx, session }: Turn, call: CallRef, operation: Operation): Promise<Outcome> {
  await startTaskJob(tx, session, call, operation);
  return { pending: "Not finished yet. Its result will come as a later message; don't repeat the call." };
}
