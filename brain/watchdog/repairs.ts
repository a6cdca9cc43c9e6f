import { stopJob } from "../machines/jobs.ts";
import { append } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import { getTask, pauseTask } from "../tasks/tasks.ts";
import type { Finding, Repair, Right } from "./finding.ts";

const DONE: Record<Repair, string> = {
  wake: "woke it",
  nudge: "nudged it",
  stop_job: "stopped the job",
  pause_task: "paused it",
  pause_runaway: "paused it",
};

export const repairsInWords = (repairs: Repair[]) =>
  repairs.length > 0 ? `I ${repairs.map((repair) => DONE[repair]).join(", then ")}.` : "";

/** Makes the mildest repair that is allowed and hasn't been tried, and returns it. */
export async function repair(tx: Tx, finding: Finding, tried: Repair[], rights: Right[]): Promise<Repair | undefined> {
  const isAllowed = (one: Repair) => rights.includes(one) || (one === "pause_runaway" && rights.includes("pause_task"));
  const next = finding.repairs?.find((one) => isAllowed(one) && !tried.includes(one));
  const { session = "", job = "", nudge, text } = finding;
  if (next === "stop_job") await stopJob(tx, job);
  else if (next === "wake" || next === "nudge") {
    const words = `[From the Watchdog, not the owner: ${next === "nudge" ? nudge : "Carry on with whatever is unfinished."}]`;
    await append(tx, session, { kind: "input", source: "notice", text: words }, "waking");
  } else if (next) {
    const task = await getTask(tx.db, session);
    // It may have moved on since it was looked at.
    if (task.state !== "working") return undefined;
    await pauseTask(tx, task, `The Watchdog found this: ${text}`);
  }
  return next;
}
