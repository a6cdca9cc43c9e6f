/** What another agent is told. */
import { type AgentStep, wordsOf } from "../../sessions/events.ts";
import { eventRows, parseEvent } from "../../sessions/log.ts";
import type { Db } from "../../store/store.ts";
import { presetOf } from "../../tasks/presets.ts";
import type { Task } from "../../tasks/tasks.ts";
import { shortened } from "./steps.ts";

const RULES = `[Nobody is watching you work. The last message of your turn is your report to the owner, and ends the task.
If you can't go on without an answer, end that message with a line that starts with "QUESTION:". If you couldn't do the task, end it with a line that starts with "FAILED:".]`;
const INTERRUPTED =
  "[Your turn was interrupted for this message. Answer it first, and then go on with the task unless it says otherwise.]";
const EARLIER = "[You were sent this before you were restarted. Check what is done before you repeat any of it.]";
const RECAP = { events: 200, each: 2000, length: 30_000 };

export type Instruction = { seq: number; text: string };

/** How the agent says that its turn ends with no success, as RULES tells it to. */
export function verdictOf(report: string): "question" | "failed" | "done" {
  const prose = report.replace(/^```[\s\S]*?^```/gm, "");
  const mark = [...prose.matchAll(/^[*_# ]{0,8}(QUESTION|FAILED)[*_]{0,2}:/gm)].at(-1)?.[1];
  return mark === "QUESTION" ? "question" : mark === "FAILED" ? "failed" : "done";
}

const agentEvents = (db: Db, taskId: string) =>
  eventRows(db, taskId).where("kind", "=", "agent").orderBy("seq", "desc");

const ofStep = (step: string) => `{"kind":"agent","step":"${step}"%`;

export async function lastStep(db: Db, taskId: string, step: AgentStep["step"]) {
  const row = await agentEvents(db, taskId).where("body", "like", ofStep(step)).limit(1).executeTakeFirst();
  const event = row && parseEvent(row);
  return event?.kind === "agent" ? event : undefined;
}

/** An earlier process may have ended without a sign that it had read its prompt. That must be neither lost nor done twice. */
export async function markingEarlier(db: Db, taskId: string, instructions: Instruction[]): Promise<Instruction[]> {
  const sentSeq = (await lastStep(db, taskId, "prompt"))?.seq ?? 0;
  return instructions.map(({ seq, text }) => ({ seq, text: seq < sentSeq ? `${EARLIER}\n${text}` : text }));
}

/** For a session that knows nothing yet. If the task had one before, this says what was done in it. */
export async function firstPrompt(db: Db, task: Task, instructions: Instruction[]): Promise<string> {
  const rows = await agentEvents(db, task.id)
    .where(({ or, eb }) =>
      or(["text", "call", "question", "done", "failed"].map((step) => eb("body", "like", ofStep(step)))),
    )
    .limit(RECAP.events)
    .execute();
  let room = RECAP.length;
  const done = rows.flatMap((row) => {
    const event = parseEvent(row);
    const words = event ? shortened(wordsOf(event), RECAP.each) : "";
    room -= words.length;
    return words && room > 0 ? { seq: row.seq, text: `[You, in an earlier session]\n${words}` } : [];
  });
  const history = [...instructions, ...done].sort((one, other) => one.seq - other.seq).map(({ text }) => text);
  const kept = done.length > 0 && "[Go on from here, and don't repeat what you did in that session.]";
  return [presetOf(task).prompt, ...history, kept, RULES].filter(Boolean).join("\n\n");
}

export function laterPrompt(
  news: Instruction[],
  why: { question: string | undefined; isCancelled: boolean | undefined },
): string {
  const heading = why.question
    ? `[The owner was shown this from you]\n${why.question}`
    : why.isCancelled && INTERRUPTED;
  return [heading, ...news.map(({ text }) => text)].filter(Boolean).join("\n\n");
}
