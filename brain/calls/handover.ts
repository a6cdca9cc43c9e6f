/** A task whose preset hands it to another agent. A `command` ends the task when it exits. For an `agent`, see agents/. */
import { shellWord } from "../../common/shell-word.ts";
import type { Job } from "../machines/jobs.ts";
import { Rejection } from "../store/rejection.ts";
import type { Tx } from "../store/store.ts";
import { presetOf } from "../tasks/presets.ts";
import { finishTask, getTask, instruct, instructionsOf, type Task } from "../tasks/tasks.ts";
import { startRun } from "./agents/run.ts";
import { startTaskJob } from "./awaited-jobs.ts";
import { commandEndText } from "./job-text.ts";

export async function handOver(tx: Tx, task: Task, warning: string): Promise<void> {
  try {
    await (presetOf(task).agent ? startAgent(tx, task, warning) : startCommand(tx, task, warning));
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
    await finishTask(tx, task, "failed", `It couldn't be handed over. ${error.message}`);
  }
}

async function startAgent(tx: Tx, task: Task, warning: string): Promise<void> {
  if (warning) await instruct(tx, task.id, "brief", warning);
  await startRun(tx, task);
}

async function startCommand(tx: Tx, task: Task, warning: string): Promise<void> {
  const { command = "", secrets } = presetOf(task);
  const [, ...later] = await instructionsOf(tx.db, task.id);
  const brief = [task.brief, ...later.map(({ text }) => text), warning].filter(Boolean).join("\n\n");
  const line = `export FARHAND_BRIEF=${shellWord(brief)}\n${command}`;
  const waiting = { summary: command, isOwnersCommand: true, reader: { as: "handover" } } as const;
  await startTaskJob(tx, task.id, { reply: 0, index: 0 }, { case: "command", value: { line, secrets } }, waiting);
}

export async function afterHandover(tx: Tx, job: Job): Promise<void> {
  const state = job.state === "exited" && job.exitCode === 0 ? "done" : "failed";
  await finishTask(tx, await getTask(tx.db, job.scope), state, commandEndText(job), { isRaw: true });
}
