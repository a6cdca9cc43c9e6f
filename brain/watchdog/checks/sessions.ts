/** Finds sessions that can't continue, or that should be running and aren't. */

import { MINUTE_MS } from "../../../common/time.ts";
import { tasksWithErrands } from "../../calls/open-calls.ts";
import { duePrograms } from "../../calls/programs/advance.ts";
import { diagnose } from "../../loop/doctor.ts";
import { awaitingAttachments, ROUTER_SESSION, WATCHDOG_SESSION } from "../../sessions/sessions.ts";
import { isSharedRouter } from "../../store/ids.ts";
import type { Db } from "../../store/store.ts";
import { type Check, type Finding, nameOf } from "../finding.ts";

/** A call interrupted by a crash is never marked finished, so an older one no longer counts as running. */
const LONGEST_CALL_MS = 30 * MINUTE_MS;
/** The model gate waits out a short Retry-After by itself. */
const RETRY_WAIT_MS = 15_000;
/** Far longer than a program may compute. */
const PROGRAM_DELAY_MS = 5 * MINUTE_MS;
const RECENT_CALLS = 200;
const FAILURES_IN_A_ROW = 3;
const FAILURES_COUNT_FOR_MS = 15 * MINUTE_MS;

const liveSessions = (db: Db) =>
  db
    .selectFrom("sessions")
    .leftJoin("tasks", "tasks.id", "sessions.id")
    .selectAll("sessions")
    .select("title")
    .where("sessions.endedAt", "is", null);

export const unreadEvents: Check = async ({ db, now, callsAtOnce }) => {
  const due = await liveSessions(db)
    .where("sessions.state", "=", "active")
    .whereRef("wokenSeq", ">", "readSeq")
    .where("sessions.id", "!=", WATCHDOG_SESSION)
    .where("sessions.id", "not in", awaitingAttachments(db))
    .where("retryAt", "<=", now)
    .execute();
  const idle: Finding[] = [];
  for (const session of due) {
    const { id, steps, wokenSeq, readSeq } = session;
    const last = await db
      .selectFrom("calls")
      .select(["id", "outcome", "at"])
      .where("sessionId", "=", id)
      .orderBy("id", "desc")
      .limit(1)
      .executeTakeFirst();
    const excuseMs =
      last?.outcome === "unfinished" ? LONGEST_CALL_MS : last?.outcome.startsWith("failed") ? RETRY_WAIT_MS : 0;
    if (last && now - last.at < excuseMs) continue;
    const text = `${nameOf(session)} has ${wokenSeq - readSeq} unread events, and takes no step.`;
    idle.push({
      key: `stalled ${id}`,
      kind: "stalled",
      text,
      session: id,
      repairs: ["wake"],
      snapshot: `${steps} ${last?.id}`,
    });
  }
  // A session isn't stalled if it is only waiting for a free slot for its model call.
  const calling = due.length - idle.length;
  const slotsOf = (id = "") =>
    id === ROUTER_SESSION ? callsAtOnce : isSharedRouter(id) ? callsAtOnce / 2 : callsAtOnce - 1;
  return idle.filter(({ session }) => calling < Math.max(1, slotsOf(session)));
};

export const endlessSleep: Check = async ({ db }) => {
  const asleep = await liveSessions(db)
    .where("tasks.state", "=", "working")
    .where("sessions.state", "=", "active")
    .whereRef("wokenSeq", "<=", "readSeq")
    .where("tasks.id", "not in", db.selectFrom("awaitedJobs").select("taskId"))
    .where("tasks.id", "not in", tasksWithErrands(db))
    .where("tasks.id", "not in", db.selectFrom("subscriptions").select("taskId").where("awaitedUntil", "is not", null))
    .execute();
  return asleep.map((session) => ({
    ...{ key: `stalled ${session.id}`, kind: "stalled", session: session.id, repairs: ["wake"] },
    text: `${nameOf(session)} is asleep, with nothing that would wake it.`,
    snapshot: String(session.lastSeq),
  }));
};

export const stalledPrograms: Check = async ({ db, now }) => {
  const due = await duePrograms(db, now)
    .leftJoin("programInputs", (join) =>
      join.onRef("programId", "=", "programs.id").on((row) => row("position", "=", row("seen", "+", 1))),
    )
    .select(["title", "body"])
    .execute();
  return due
    .filter(({ body, wakeAt }) => now - (body === null ? wakeAt : JSON.parse(body).at) >= PROGRAM_DELAY_MS)
    .map(({ id, taskId, title, seen }) => ({
      ...{ key: `stalled ${id}`, kind: "stalled", session: taskId, snapshot: String(seen) },
      text: `${nameOf({ id: taskId, title })} has a program that is due, and isn't being run. The brain's log says why.`,
    }));
};

export const brokenLogs: Check = async ({ db }) => {
  const findings: Finding[] = [];
  // There may be a shared Router for every thread, and most have nothing to do.
  const inUse = liveSessions(db).where((row) =>
    row.or([row("audience", "is", null), row("sessions.id", "in", db.selectFrom("inbox").select("router"))]),
  );
  for (const session of await inUse.execute()) {
    const { condition, text } = await diagnose(db, session);
    if (condition !== "damaged" && (condition !== "failing" || session.id === WATCHDOG_SESSION)) continue;
    const advice = `Run \`farhand session doctor ${session.id}\`.`;
    const finding = { key: `log ${session.id}`, kind: "log", text: `${nameOf(session)}: ${text} ${advice}` } as const;
    findings.push({ ...finding, session: session.id, isKnown: condition === "failing" || session.state === "paused" });
  }
  return findings;
};

/** One finding for all models, as they usually fail together. */
export const providerErrors: Check = async ({ db, now }) => {
  const calls = await db
    .selectFrom("calls")
    .select(["model", "outcome", "at"])
    .orderBy("id", "desc")
    .limit(RECENT_CALLS)
    .execute();
  const ended = calls.filter(({ outcome, at }) => outcome !== "unfinished" && now - at < FAILURES_COUNT_FOR_MS);
  const failing = [...new Set(ended.map(({ model }) => model))].flatMap((name) => {
    const last = ended.filter(({ model }) => model === name).slice(0, FAILURES_IN_A_ROW);
    const isFailing = last.length === FAILURES_IN_A_ROW && last.every(({ outcome }) => outcome.startsWith("failed"));
    return isFailing ? `${name} (${last[0]?.outcome})` : [];
  });
  const text = `Model calls keep failing: ${failing.join(", ")}.`;
  return failing.length > 0 ? [{ key: "provider", kind: "provider", text, isKnown: true }] : [];
};
