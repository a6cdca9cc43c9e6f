import { stopJob } from "../machines/jobs.ts";
import { append, ROUTER_SESSION } from "../sessions/sessions.ts";
import { isSharedRouter } from "../store/ids.ts";
import type { Tx } from "../store/store.ts";
import { changeTask, getTask, pauseTask } from "../tasks/tasks.ts";
import { isPrivate } from "../threads/routers.ts";
import { getThread } from "../threads/threads.ts";
import { type Finding, lastInstruction, type Repair, type Right } from "./finding.ts";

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
  if (!next || (await hasMovedOn(tx, finding))) return undefined;
  if (next === "stop_job") await stopJob(tx, job);
  else if (next === "wake" || next === "nudge") {
    const words = `[From the Watchdog, not the owner: ${next === "nudge" ? nudge : "Carry on with whatever is unfinished."}]`;
    await append(tx, session, { kind: "input", source: "notice", text: words }, "waking");
  } else await pause(tx, session, text);
  return next;
}

/** The Watchdog reads every log, so its finding must not stay in the note of a task that a shared Router can see. */
async function pause(tx: Tx, id: string, finding: string): Promise<void> {
  await pauseTask(tx, await getTask(tx.db, id), `The Watchdog found this: ${finding}`);
  const task = await getTask(tx.db, id);
  if (!isPrivate(await getThread(tx.db, task.threadId)))
    await changeTask(tx, task, { note: "The Watchdog stopped it. The owner sees why with `farhand incidents`." });
}

/** Whether the task has stopped working or got a new instruction since it was checked. */
async function hasMovedOn({ db }: Tx, { session = "", instruction }: Finding): Promise<boolean> {
  if (session === ROUTER_SESSION || isSharedRouter(session)) return false;
  if ((await getTask(db, session)).state !== "working") return true;
  return instruction !== undefined && instruction !== (await lastInstruction(db, session)).seq;
}
