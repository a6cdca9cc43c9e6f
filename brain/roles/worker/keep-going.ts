/** What follows a Worker's turn: it goes on, sleeps until something wakes it, or is reminded to report. */
import { literal, quoted } from "../../../common/literal.ts";
import { type AwaitedJob, awaitedJobsOf, errandsOf } from "../../calls/open-calls.ts";
import { GATHER_MS, pendingOfTurn } from "../../calls/turn-results.ts";
import type { TurnEnding } from "../../loop/role.ts";
import type { Turn } from "../../loop/tool.ts";
import { isSteer } from "../../sessions/events.ts";
import { readLog } from "../../sessions/log.ts";
import { append, changeSession, getSession, isWoken, wake } from "../../sessions/sessions.ts";
import type { Tx } from "../../store/store.ts";
import { finishTask, noteProgress, type Task } from "../../tasks/tasks.ts";
import { announce } from "../../threads/notices.ts";
import { subscriptionsOf } from "../../triggers/subscriptions.ts";
import { MAX_REPORT_LENGTH } from "./report.ts";

const REMINDER = "[Nobody saw that. Carry on, or call report.]";
const WAITING_REMINDER =
  "[Nobody saw that. Carry on, or call report. To wait for a background job or a thread, call nothing again.]";

/** A Worker sleeps only when something will wake it. */
export async function keepGoing(
  turn: Turn,
  { text, calls, rests, remindedAfter }: TurnEnding,
  task: Task,
  hasOpenCalls: boolean,
): Promise<void> {
  const { tx, session, reply } = turn;
  if (task.state === "waiting_user") return;
  if (isWoken(await getSession(tx.db, session))) return hasOpenCalls ? gatherResults(turn) : undefined;
  const jobs = await awaitedJobsOf(tx.db, session);
  const started = jobs.filter(({ replySeq }) => replySeq === reply);
  if (rests || started.some(({ background }) => !background)) return;
  if (started.length > 0) return wake(tx, session);
  if (jobs.some(({ background }) => !background) || (await errandsOf(tx.db, session)).length > 0) return;
  if (calls > 0) return wake(tx, session);
  const awaitsThread = (await subscriptionsOf(tx.db, session)).some(({ awaitedUntil }) => awaitedUntil !== null);
  const mayWait = awaitsThread || jobs.length > 0;
  if (mayWait && !text && !remindedAfter) return awaitsThread ? undefined : tellOfWait(tx, task, jobs);

  if (remindedAfter === undefined) {
    const reminder = mayWait ? WAITING_REMINDER : REMINDER;
    await append(tx, session, { kind: "input", source: "reminder", text: reminder }, "waking");
    return;
  }
  const lastWords = (text || remindedAfter).slice(0, MAX_REPORT_LENGTH);
  if (awaitsThread) return noteProgress(tx, task, lastWords, false);
  if (mayWait) return tellOfWait(tx, task, jobs, lastWords);
  if (lastWords)
    await finishTask(tx, task, "done", `The Worker stopped without a report. Its last words:\n${lastWords}`, {
      isRaw: true,
    });
  else await finishTask(tx, task, "failed", "The Worker stopped without saying anything.");
}

/** A background job may be a server that never ends, so the owner must know that the task only waits. */
async function tellOfWait(tx: Tx, task: Task, jobs: AwaitedJob[], words = ""): Promise<void> {
  const note = `It waits while ${literal(jobs[0]?.summary ?? "")} runs in the background.${words && ` It says:\n${words}`}`;
  if (note === task.note) return;
  await noteProgress(tx, task, note, false);
  if (!task.isAhead) await announce(tx, task.threadId, `${quoted(task.title)}: ${note}`);
}

/** Delays the next step briefly, so that the turn's jobs have time to end. A person's message isn't delayed. */
async function gatherResults({ tx, session, read, reply }: Turn): Promise<void> {
  if ((await pendingOfTurn(tx.db, session, reply)).all === 0) return;
  const news = await readLog(tx.db, session, read);
  if (news.some(isSteer)) return;
  await changeSession(tx, session, { retryAt: tx.now + GATHER_MS });
}
