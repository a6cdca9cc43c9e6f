/**
 * Keeps the database from growing without end. It deletes only the whole log of an ended session, or the compacted
 * start of a log.
 */
import { DAY_MS } from "../../common/time.ts";
import { dayIn } from "../../common/zoned-time.ts";
import { closeCalls } from "../models/ledger.ts";
import { eventRows, parseEvent } from "../sessions/log.ts";
import { changeSession } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import { ownersZone } from "../store/time-zone.ts";
import { awaitingReview } from "../tasks/folder-record.ts";
import { endUnusedRouters } from "../threads/routers.ts";
import { MAIN_THREAD } from "../threads/threads.ts";

/** Batches are small, so that one transaction never blocks others for long. */
const SESSIONS_AT_ONCE = 20;
const ROWS_AT_ONCE = 2000;
const IGNORED = { days: 30, count: 100_000 };

/** In days. Zero keeps for ever. */
export interface Retention {
  /** Sessions' events, jobs with their output, attachments, and single model calls. */
  logs: number;
  /** Tasks, threads' messages and spending totals. Never less than `logs`. */
  history: number;
}

/** Prunes one batch, and returns whether there may be more. */
export async function prune(tx: Tx, { logs, history }: Retention): Promise<boolean> {
  // A call that is still open after a day was cut short.
  await closeCalls(tx, tx.now - DAY_MS);
  if (logs === 0) return false;
  const before = (days: number) => tx.now - days * DAY_MS;
  const counts = [
    await endUnusedRouters(tx),
    await pruneEndedSessions(tx, before(logs)),
    await pruneCompacted(tx, before(logs)),
    await pruneLooseRows(tx, before(logs)),
  ];
  if (counts.some(Boolean)) return true;
  return history > 0 && (await pruneHistory(tx, before(Math.max(history, logs)))) > 0;
}

/** Prunes ignored triggers. Strangers control how many arrive, so they are limited by count as well as by age. */
export async function pruneIgnored({ db, now }: Tx): Promise<void> {
  const ignored = db.selectFrom("triggers").where("outcome", "=", "ignored");
  const last = await ignored
    .select("receivedAt")
    .orderBy("receivedAt", "desc")
    .limit(1)
    .offset(IGNORED.count)
    .executeTakeFirst();
  const through = Math.max(last?.receivedAt ?? 0, now - IGNORED.days * DAY_MS);
  await db.deleteFrom("triggers").where("outcome", "=", "ignored").where("receivedAt", "<=", through).execute();
}

async function pruneEndedSessions(tx: Tx, before: number): Promise<number> {
  const ended = await tx.db
    .selectFrom("sessions")
    .select(["id", "lastSeq"])
    .where("endedAt", "<", before)
    .whereRef("prunedSeq", "<", "lastSeq")
    .limit(SESSIONS_AT_ONCE)
    .execute();
  for (const { id, lastSeq } of ended) {
    await tx.db.deleteFrom("events").where("sessionId", "=", id).execute();
    await tx.db.deleteFrom("instructions").where("taskId", "=", id).execute();
    await tx.db.deleteFrom("files").where("taskId", "=", id).where("name", "is", null).execute();
    await changeSession(tx, id, { prunedSeq: lastSeq, windowAfter: lastSeq });
  }
  return ended.length;
}

async function pruneCompacted(tx: Tx, before: number): Promise<number> {
  const compacted = await tx.db
    .selectFrom("sessions")
    .select(["id", "prunedSeq"])
    .where("endedAt", "is", null)
    .whereRef("prunedSeq", "<", "windowAfter")
    .execute();
  let pruned = 0;
  for (const { id, prunedSeq } of compacted) {
    const rows = await eventRows(tx.db, id)
      .where("kind", "=", "compaction")
      .where("seq", ">", prunedSeq)
      .where("at", "<", before)
      .orderBy("seq")
      .limit(SESSIONS_AT_ONCE)
      .execute();
    const last = rows.map(parseEvent).findLast((event) => event?.kind === "compaction");
    if (!last || last.through <= prunedSeq) continue;
    await tx.db.deleteFrom("events").where("sessionId", "=", id).where("seq", "<=", last.through).execute();
    await changeSession(tx, id, { prunedSeq: last.through });
    pruned++;
  }
  return pruned;
}

async function pruneLooseRows({ db }: Tx, before: number): Promise<number> {
  const openTasks = db.selectFrom("tasks").select("id").where("endedAt", "is", null);
  // A job that another job waited for is deleted in a later batch than that other job.
  const jobs = db
    .selectFrom("jobs")
    .select("id")
    .where("createdAt", "<", before)
    .where("endedAt", "<", before)
    .where("scope", "not in", openTasks)
    .where("scope", "not in", db.selectFrom("folders").select("taskId").where("jobId", "is not", null))
    .where(
      "id",
      "not in",
      db.selectFrom("jobs").select("waitsFor").where("waitsFor", "is not", null).$narrowType<{ waitsFor: string }>(),
    )
    .limit(ROWS_AT_ONCE);
  const calls = db.selectFrom("calls").select("id").where("at", "<", before).limit(ROWS_AT_ONCE);
  const posts = db
    .selectFrom("outbox")
    .select("id")
    .where("state", "!=", "waiting")
    .where("createdAt", "<", before)
    .limit(ROWS_AT_ONCE);
  const inUse = db
    .selectFrom("taskAttachments")
    .innerJoin("tasks", "tasks.id", "taskId")
    .select("attachmentId")
    .where((row) => row.or([row("endedAt", "is", null), row("endedAt", ">=", before)]));
  const attachments = db
    .selectFrom("attachments")
    .select("id")
    .where("createdAt", "<", before)
    .where("id", "not in", inUse)
    .limit(SESSIONS_AT_ONCE);
  return deleted([
    await db.deleteFrom("attachments").where("id", "in", attachments).executeTakeFirst(),
    await db.deleteFrom("jobs").where("id", "in", jobs).executeTakeFirst(),
    await db.deleteFrom("calls").where("id", "in", calls).executeTakeFirst(),
    await db.deleteFrom("outbox").where("id", "in", posts).executeTakeFirst(),
    await db.deleteFrom("sourceState").where("at", "<", before).where("key", "like", "% %").executeTakeFirst(),
    await db.deleteFrom("incidents").where("closedAt", "<", before).executeTakeFirst(),
    await db.deleteFrom("questions").where("askedAt", "<", before).executeTakeFirst(),
    await db.deleteFrom("troubles").where("since", "<", before).executeTakeFirst(),
  ]);
}

async function pruneHistory({ db }: Tx, before: number): Promise<number> {
  const inInbox = (column: "taskId" | "triggerId") =>
    db.selectFrom("inbox").select(`${column} as id`).where(column, "is not", null).$narrowType<{ id: string }>();
  const ended = await db
    .selectFrom("sessions")
    .select("id")
    .where("endedAt", "<", before)
    .where("id", "not in", inInbox("taskId"))
    .where("id", "not in", awaitingReview(db))
    .limit(SESSIONS_AT_ONCE)
    .execute();
  for (const { id } of ended) {
    for (const table of ["taskTriggers", "subscriptions", "folders", "files"] as const)
      await db.deleteFrom(table).where("taskId", "=", id).execute();
    await db.deleteFrom("tasks").where("id", "=", id).execute();
    await db.deleteFrom("sessions").where("id", "=", id).execute();
  }
  const triggers = db
    .selectFrom("triggers")
    .select("id")
    .where("receivedAt", "<", before)
    .where("id", "not in", inInbox("triggerId"))
    .where("id", "not in", db.selectFrom("taskTriggers").select("triggerId"))
    .limit(ROWS_AT_ONCE);
  const messages = db
    .selectFrom("messages")
    .select(["threadId", "position"])
    .where("at", "<", before)
    .limit(ROWS_AT_ONCE);
  let threads = db.selectFrom("threads").select("id").where("heardAt", "<", before).where("id", "!=", MAIN_THREAD);
  for (const table of ["messages", "outbox", "tasks", "inbox", "timers"] as const)
    threads = threads.where("id", "not in", db.selectFrom(table).select("threadId"));
  // An open task's spending is kept, because its cap is checked against it.
  const openTasks = db.selectFrom("tasks").select("id").where("endedAt", "is", null);
  return (
    ended.length +
    deleted([
      await db.deleteFrom("triggers").where("id", "in", triggers).executeTakeFirst(),
      await db
        .deleteFrom("messages")
        .where((row) => row(row.refTuple("threadId", "position"), "in", messages.$asTuple("threadId", "position")))
        .executeTakeFirst(),
      await db.deleteFrom("threads").where("id", "in", threads.limit(ROWS_AT_ONCE)).executeTakeFirst(),
      await db
        .deleteFrom("spend")
        .where("day", "<", dayIn(before, await ownersZone(db)))
        .where("sessionId", "not in", openTasks)
        .executeTakeFirst(),
      await db.deleteFrom("renewals").where("at", "<", before).where("scope", "not in", openTasks).executeTakeFirst(),
    ])
  );
}

const deleted = (results: { numDeletedRows: bigint }[]) =>
  results.reduce((sum, { numDeletedRows }) => sum + Number(numDeletedRows), 0);
