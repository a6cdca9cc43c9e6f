/** What the Watchdog's model is asked: the owner's questions, reviews of Workers, and patterns. */
import { HOUR_MS, MINUTE_MS } from "../../common/time.ts";
import { restingTaskIds } from "../calls/awaited-jobs.ts";
import { entriesOf, fitted } from "../loop/digest.ts";
import { latestEventRows, parseEvent } from "../sessions/log.ts";
import { append, createSession, WATCHDOG_SESSION } from "../sessions/sessions.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Db, Tx } from "../store/store.ts";
import { instructionsOf } from "../tasks/tasks.ts";
import { asData } from "../threads/as-data.ts";
import { triggerRows } from "../triggers/hindsight.ts";
import { type WorkingTask, workingTasks } from "./checks/conduct.ts";
import { openIncidents } from "./incidents.ts";

const MAX_OPEN_QUESTIONS = 10;
const REVIEWS_AT_ONCE = 8;
const DIGEST = { events: 30, bytes: 3000, leastClip: 150, briefBytes: 1200 };
/** A Worker that is new or was making progress isn't reviewed until one of these limits is reached. */
const TRUSTED = { steps: 5, looks: 10, ms: 10 * MINUTE_MS };
const PATTERN = { everyMs: 24 * HOUR_MS, withinMs: 7 * 24 * HOUR_MS, incidents: 3, falseTriggers: 5 };

const ownSession = (db: Db) =>
  db.selectFrom("sessions").selectAll().where("id", "=", WATCHDOG_SESSION).executeTakeFirst();

export const openQuestions = (db: Db) =>
  db.selectFrom("questions").selectAll().where("answer", "is", null).orderBy("seq");

async function tell(tx: Tx, text: string): Promise<number> {
  if (!(await ownSession(tx.db))) await createSession(tx, WATCHDOG_SESSION, "watchdog", "active");
  return append(tx, WATCHDOG_SESSION, { kind: "input", source: "trigger", text }, "waking");
}

export async function askWatchdog(tx: Tx, text: string): Promise<string> {
  if ((await openQuestions(tx.db).execute()).length >= MAX_OPEN_QUESTIONS)
    throw new Rejection(
      "too_many",
      `The Watchdog has ${MAX_OPEN_QUESTIONS} questions waiting. Is \`farhand watchdog\` running?`,
    );
  const id = newId("question");
  const seq = await tell(tx, `[Question from the owner]\n${text}`);
  await tx.db.insertInto("questions").values({ id, text, seq, askedAt: tx.now }).execute();
  return id;
}

/** If the Watchdog's model is idle, asks it to review the Workers that have taken steps since their last review. */
export async function giveWork(tx: Tx, intervalSeconds: number): Promise<void> {
  const own = await ownSession(tx.db);
  if (own && own.wokenSeq > own.readSeq) return;
  const caught = await openIncidents(tx.db).where("kind", "in", ["loop", "spend"]).execute();
  const trustedMs = Math.min(TRUSTED.ms, TRUSTED.looks * intervalSeconds * 1000);
  const isDue = ({ id, steps, verdict, shownSteps, shownAt, startedAt }: WorkingTask) => {
    const fresh = steps - (shownSteps ?? 0);
    const isRecent = fresh < TRUSTED.steps && tx.now - (shownAt ?? startedAt ?? 0) < trustedMs;
    const isTrusted = (verdict ?? "progressing") === "progressing" && isRecent;
    return fresh > 0 && !isTrusted && !caught.some(({ sessionId }) => sessionId === id);
  };
  const working = await workingTasks(tx.db)
    .where("isAhead", "=", 0)
    .orderBy("shownAt", (order) => order.asc().nullsFirst())
    .execute();
  const resting = await restingTaskIds(tx.db);
  const due = working.filter((task) => isDue(task) && !resting.includes(task.id)).slice(0, REVIEWS_AT_ONCE);
  for (const task of due) {
    await tell(tx, await reviewOf(tx.db, task));
    const shown = { shownSteps: task.steps, shownAt: tx.now, isPending: 1 } as const;
    await tx.db
      .insertInto("judgements")
      .values({ taskId: task.id, ...shown })
      .onConflict((conflict) => conflict.column("taskId").doUpdateSet(shown))
      .execute();
  }
  if (due.length === 0) await tellOfPattern(tx);
}

async function reviewOf(db: Db, { id, title, lastSeq }: WorkingTask): Promise<string> {
  const rows = (await latestEventRows(db, id, DIGEST.events)).reverse();
  const log = rows
    .flatMap((row) => parseEvent(row) ?? [])
    .filter((event) => event.kind !== "input" || event.source !== "brief");
  // The events' numbers are dropped, because a truncation note would send the Watchdog to that number in its own log.
  const bare = (entries: { text: string }[]) => entries.map(({ text }) => ({ text }));
  const [brief, ...later] = bare(await instructionsOf(db, id));
  return [
    `[Review ${id} ${JSON.stringify(title)}, and call judge. Its brief and later instructions:]`,
    asData("outsider", fitted(brief ? [brief, ...later.slice(-2)] : [], DIGEST.briefBytes, DIGEST.leastClip)),
    "[Its latest steps:]",
    asData("outsider", fitted(bare(entriesOf(log, lastSeq)), DIGEST.bytes, DIGEST.leastClip)),
  ].join("\n");
}

/** Each incident and trigger counts towards one pattern only, so a system that has gone quiet costs no call. */
async function tellOfPattern(tx: Tx): Promise<void> {
  const last = Number((await readSaved(tx.db, WATCHDOG_SESSION, "pattern")) ?? 0);
  if (tx.now - last < PATTERN.everyMs) return;
  const since = Math.max(last, tx.now - PATTERN.withinMs);
  const incidents = await tx.db
    .selectFrom("incidents")
    .select(["kind", "sessionId"])
    .where("kind", "in", ["loop", "stuck", "off_course"])
    .where("openedAt", ">", since)
    .limit(20)
    .execute();
  const triggers = await triggerRows(tx.db, "false")
    .where("receivedAt", ">", since)
    .where("outcome", "in", ["dropped", "task"])
    .limit(PATTERN.falseTriggers)
    .execute();
  const signs = [
    incidents.length >= PATTERN.incidents &&
      `Workers keep going wrong: ${incidents.map(({ kind, sessionId }) => `${sessionId} (${kind})`).join(", ")}.`,
    triggers.length >= PATTERN.falseTriggers && "Triggers keep waking the Router for nothing.",
  ].filter(Boolean);
  if (signs.length === 0) return;
  await save(tx, WATCHDOG_SESSION, "pattern", String(tx.now));
  await tell(tx, `[${signs.join(" ")} Look for a common cause, and propose a change only if one would mend it.]`);
}
