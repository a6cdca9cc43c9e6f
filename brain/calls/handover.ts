/** A task whose preset hands it to another agent's command line. It has no Worker's steps: the command's end is its own. */
import { shellWord } from "../../common/shell-word.ts";
import type { Job } from "../machines/jobs.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { presetOf } from "../tasks/presets.ts";
import { finishTask, getTask, instructionsOf, type Task } from "../tasks/tasks.ts";
import { startTaskJob } from "./awaited-jobs.ts";
import { commandEndText } from "./job-text.ts";

export async function handOver(tx: Tx, task: Task, warning: string): Promise<void> {
  const { command = "", secrets } = presetOf(task);
  const [, ...later] = await instructionsOf(tx.db, task.id);
  const brief = [task.brief, ...later.map(({ text }) => text), warning].filter(Boolean).join("\n\n");
  const line = `export FARHAND_BRIEF=${shellWord(brief)}\n${command}`;
  const waiting = { summary: command, isOwnersCommand: true, reader: { as: "handover" } } as const;
  try {
    await startTaskJob(tx, task.id, { reply: 0, index: 0 }, { case: "command", value: { line, secrets } }, waiting);
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
    await finishTask(tx, task, "failed", `It couldn't be handed over. ${error.message}`);
  }
}

export async function afterHandover(tx: Tx, job: Job): Promise<void> {
  const state = job.state === "exited" && job.exitCode === 0 ? "done" : "failed";
  await finishTask(tx, await getTask(tx.db, job.scope), state, commandEndText(job), { isRaw: true });
}
