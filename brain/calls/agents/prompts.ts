/** What another agent is told. */
import { type AgentStep, wordsOf } from "../../sessions/events.ts";
import { eventRows, parseEvent } from "../../sessions/log.ts";
import { getSession } from "../../sessions/sessions.ts";
import type { Db } from "../../store/store.ts";
import { presetOf } from "../../tasks/presets.ts";
import { instructionsOf } from "../../tasks/tasks.ts";
import type { Talk } from "./run.ts";
import { shortened } from "./steps.ts";

const RULES = `[Nobody is watching you work. The last message of your turn is your report to the owner, and ends the task.
If you can't go on without an answer, end that message with a line that starts with "QUESTION:". If you couldn't do the task, end it with a line that starts with "FAILED:".]`;
const RECAP_START =
  "[In case you have lost it, here is what you were told and did earlier. Check what is done before you repeat any of it.]";
const RECAP_END = "[That was earlier. What follows is new.]";
const INTERRUPTED =
  "[Your turn was interrupted for this. Respond to it first, and then go on with the task unless it says otherwise.]";
const RECAPPED = ["text", "call", "question", "done", "failed"];
const RECAP = { events: 200, each: 2000, length: 30_000 };

/** How the agent says that its turn ends with no success, as RULES tells it to. */
export function verdictOf(report: string): "question" | "failed" | "done" {
  const prose = report.replace(/^```[\s\S]*?^```/gm, "");
  const mark = [...prose.matchAll(/^[*_# ]{0,8}(QUESTION|FAILED)[*_]{0,2}:/gm)].at(-1)?.[1];
  return mark === "QUESTION" ? "question" : mark === "FAILED" ? "failed" : "done";
}

/** Newest first. */
const eventsOfSteps = (db: Db, taskId: string, steps: string[]) =>
  eventRows(db, taskId)
    .where(({ or, eb }) => or(steps.map((step) => eb("body", "like", `{"kind":"agent","step":"${step}"%`))))
    .orderBy("seq", "desc");

export async function lastStep(db: Db, taskId: string, step: AgentStep["step"]) {
  const row = await eventsOfSteps(db, taskId, [step]).limit(1).executeTakeFirst();
  const event = row && parseEvent(row);
  return event?.kind === "agent" ? event : undefined;
}

/**
 * The log's `readSeq` is the end of the last turn that the agent's session finished. The agent may have lost all that
 * came later: Gemini CLI forgets a cancelled turn, with its prompt. So that part comes first, marked as earlier.
 */
export async function promptText({ tx: { db }, task, run }: Talk): Promise<string> {
  const { readSeq } = await getSession(db, task.id);
  const sentSeq = Math.max(run.toldSeq, (await lastStep(db, task.id, "prompt"))?.seq ?? 0);
  const instructions = (await instructionsOf(db, task.id)).filter(({ seq }) => seq > readSeq);
  const earlier = [...instructions.filter(({ seq }) => seq <= sentSeq), ...(await stepsAfter(db, task.id, readSeq))];
  const recap = earlier.sort((one, other) => one.seq - other.seq).map(({ text }) => text);
  return [
    ...(readSeq === 0 ? [presetOf(task).prompt, RULES] : []),
    ...(recap.length > 0 ? [RECAP_START, ...recap, RECAP_END] : []),
    run.isCancelled && INTERRUPTED,
    ...instructions.filter(({ seq }) => seq > sentSeq).map(({ text }) => text),
  ]
    .filter(Boolean)
    .join("\n\n");
}

/** As many of the newest as fit. */
async function stepsAfter(db: Db, taskId: string, after: number) {
  const rows = await eventsOfSteps(db, taskId, RECAPPED).where("seq", ">", after).limit(RECAP.events).execute();
  let room = RECAP.length;
  return rows.flatMap((row) => {
    const event = parseEvent(row);
    if (event?.kind !== "agent") return [];
    const text = `[You ${event.step === "call" ? "began this step" : "said"}]\n${shortened(wordsOf(event), RECAP.each)}`;
    room -= text.length;
    return room > 0 ? { seq: row.seq, text } : [];
  });
}
