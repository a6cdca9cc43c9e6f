import type { Role, TurnEnding } from "../../loop/role.ts";
import type { Turn } from "../../loop/tool.ts";
import { getMachine, infoOf } from "../../machines/machines.ts";
import type { Model } from "../../models/model.ts";
import { append, getSession, isWoken, wake } from "../../sessions/sessions.ts";
import { awaitedJobsOf } from "../../tasks/awaited-jobs.ts";
import { changeTask, finishTask, getTask, noteProgress, pauseTask } from "../../tasks/tasks.ts";
import { edit } from "./edit.ts";
import { input } from "./input.ts";
import { limitsFact } from "./limits-fact.ts";
import { output } from "./output.ts";
import { WORKER_PROMPT } from "./prompt.ts";
import { read } from "./read.ts";
import { MAX_REPORT_LENGTH, report } from "./report.ts";
import { start } from "./start.ts";
import { stop } from "./stop.ts";
import { write } from "./write.ts";

const REMINDER = "[Nobody saw that. Carry on, or call report.]";
const BACKGROUND_REMINDER =
  "[Nobody saw that. Carry on, or call report. To wait for a background job, call nothing again.]";
const MODEL_TROUBLE = "Waiting for the model: ";

export function workerRole(model: Model, maxSteps: number): Role {
  return {
    prompt: WORKER_PROMPT,
    tools: [start, stop, output, input, read, write, edit, report],
    model,

    async facts(db, session, now) {
      const machine = await getMachine(db, (await getTask(db, session)).machineId);
      return {
        date: `Today is ${new Date(now).toISOString().slice(0, 10)}`,
        machine: machine.linkId ? "The machine is online" : "The machine is offline; jobs wait for it",
        limits: limitsFact(infoOf(machine)),
      };
    },

    async afterTurn(turn, ending) {
      const { tx, session } = turn;
      await keepGoing(turn, ending);
      const task = await getTask(tx.db, session);
      if (task.endedAt !== null) return;
      await tx.db
        .updateTable("tasks")
        .set({ steps: task.steps + 1 })
        .where("id", "=", session)
        .execute();
      if (task.note?.startsWith(MODEL_TROUBLE)) await changeTask(tx, task, { note: null });
      if (task.steps + 1 >= maxSteps)
        await pauseTask(tx, task, `It has made ${maxSteps} model calls without finishing.`);
    },

    async onFailure(tx, session, { cause, final }) {
      const task = await getTask(tx.db, session);
      if (final) await pauseTask(tx, task, cause);
      else if (task.state !== "waiting_user" && task.note !== MODEL_TROUBLE + cause)
        await changeTask(tx, task, { note: MODEL_TROUBLE + cause });
    },
  };
}

/** A Worker sleeps only when something will wake it. */
async function keepGoing({ tx, session }: Turn, { text, calls, remindedAfter }: TurnEnding): Promise<void> {
  const task = await getTask(tx.db, session);
  if (task.endedAt !== null || task.state === "waiting_user" || isWoken(await getSession(tx.db, session))) return;
  const jobs = await awaitedJobsOf(tx.db, session);
  if (jobs.some(({ background }) => !background)) return;
  if (calls > 0) return wake(tx, session);

  if (remindedAfter === undefined) {
    await append(
      tx,
      session,
      { kind: "input", source: "reminder", text: jobs.length > 0 ? BACKGROUND_REMINDER : REMINDER },
      "waking",
    );
    return;
  }
  const lastWords = (text || remindedAfter).slice(0, MAX_REPORT_LENGTH);
  if (jobs.length > 0) return lastWords ? noteProgress(tx, task, lastWords, false) : undefined;
  if (lastWords)
    await finishTask(tx, task, "done", `The Worker stopped without a report. Its last words:\n${lastWords}`);
  else await finishTask(tx, task, "failed", "The Worker stopped without saying anything.");
}
