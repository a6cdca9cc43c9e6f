/** Sends attachments to their tasks' machines, a piece at a time. A Worker takes no step until its own have arrived. */

import { type InferResult, sql, type Updateable } from "kysely";
import { MAX_IMAGE_BYTES } from "../../common/limits.ts";
import { literal, quoted } from "../../common/literal.ts";
import { createJob, findJob, type Job } from "../machines/jobs.ts";
import { storedPieces } from "../machines/output.ts";
import { append } from "../sessions/sessions.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import type { Tables } from "../store/tables.ts";
import type { Duty } from "../tasks/duty.ts";
import { instruct } from "../tasks/tasks.ts";
import { announce } from "../threads/notices.ts";
import { attachmentBytes, excerptOf } from "../triggers/attachments.ts";
import { imageTypeOf, keepFile } from "./results/files.ts";

const PIECE_BYTES = 1024 * 1024;
const MAX_FAILURES = 5;
/** The total for all the text files that reach a Worker together. */
const SHOWN_CHARACTERS = 16_000;

/** The attachments that are still to be sent, and have no piece in transit. */
function dueAttachments(db: Db) {
  return (
    db
      .selectFrom("taskAttachments")
      .innerJoin("attachments", "attachments.id", "attachmentId")
      .innerJoin("tasks", "tasks.id", "taskAttachments.taskId")
      .innerJoin("machines", "machines.id", "machineId")
      .innerJoin("folders", "folders.taskId", "tasks.id")
      .selectAll("taskAttachments")
      .select(["size", "machineId", "trust", "title", "threadId"])
      .where("isDue", "=", 1)
      .where("startedAt", "is not", null)
      .where("endedAt", "is", null)
      .where("linkId", "is not", null)
      // If a task is already working on an older daemon, it is better to tell it of the failure than to leave it
      // waiting.
      .where((row) => row.or([row("needsUpgrade", "=", 0), row("folders.state", "=", "ready")]))
      .where(({ not, exists, selectFrom }) =>
        not(
          exists(
            selectFrom("jobs")
              .select("jobs.id")
              .whereRef("jobs.id", "=", "taskAttachments.jobId")
              .where("jobs.endedAt", "is", null),
          ),
        ),
      )
      .orderBy("attachments.createdAt")
  );
}

type Due = InferResult<ReturnType<typeof dueAttachments>>[number];

/** Names who attached the file. Only a task with an outsider's trust can be given an outsider's file. */
function attacherOf({ trust, attachmentId }: Due): string {
  if (attachmentId.startsWith("file_")) return "Another task";
  return trust === "owner" ? "The owner" : "Someone";
}

export const sendAttachments: Duty = {
  due: (db) => [dueAttachments(db)],
  async carryOut(tx, taskId) {
    for (const due of await dueAttachments(tx.db).where("tasks.id", "=", taskId).execute())
      await tx.attempt("send an attachment", () => sendNext(tx, due));
  },
};

async function sendNext(tx: Tx, due: Due): Promise<void> {
  const job = due.jobId === null ? undefined : await findJob(tx.db, due.jobId);
  if (!job) await sendPiece(tx, due, 0);
  else if (job.state !== "exited") await afterFailure(tx, due, job.reason ?? `Its job ended as ${job.state}.`);
  else if (due.sent < due.size) await sendPiece(tx, due, due.sent);
  else await afterArrival(tx, due, job);
}

async function change(tx: Tx, { taskId, attachmentId }: Due, values: Updateable<Tables["taskAttachments"]>) {
  const rows = tx.db.updateTable("taskAttachments").set(values);
  await rows.where("taskId", "=", taskId).where("attachmentId", "=", attachmentId).execute();
  if (values.isDue === 0) tx.hint("steps");
  tx.hint(`task:${taskId}`);
}

async function sendPiece(tx: Tx, due: Due, offset: number): Promise<void> {
  const { taskId: scope, attachmentId, name, machineId, trust } = due;
  const piece = await tx.db
    .selectFrom("attachments")
    .select(sql<Uint8Array | null>`substr(bytes, ${sql.lit(offset + 1)}, ${sql.lit(PIECE_BYTES)})`.as("data"))
    .where("id", "=", attachmentId)
    .executeTakeFirstOrThrow();
  // SQLite gives null for a part of an empty file.
  const data = piece.data ?? new Uint8Array();
  const operation = { case: "attach", value: { name, offset, data } } as const;
  try {
    const { id } = await createJob(tx, { scope, machineId, trust, operation, summary: name, isChore: true });
    await change(tx, due, { jobId: id, sent: offset + data.length });
  } catch (error) {
    // If the machine accepts no more jobs for now, that isn't counted as a failure. It is tried again later.
    if (!(error instanceof Rejection) || error.code === "too_many") throw error;
    await afterFailure(tx, due, error.message);
  }
}

/** Starts the file afresh, since it is unknown how much of the last piece was written. */
async function afterFailure(tx: Tx, due: Due, cause: string): Promise<void> {
  const failures = due.failures + 1;
  if (failures < MAX_FAILURES) return change(tx, due, { failures, jobId: null });
  await change(tx, due, { isDue: 0, path: null });
  await instruct(
    tx,
    due.taskId,
    "steer",
    `[${attacherOf(due)} attached ${due.name}, but it didn't reach the machine. ${cause}]`,
  );
  await announce(
    tx,
    due.threadId,
    `${quoted(due.title)} goes on without ${literal(due.name)}, which didn't reach its machine. ${literal(cause)}`,
  );
}

async function afterArrival(tx: Tx, due: Due, job: Job): Promise<void> {
  const { taskId, name, size } = due;
  const path = Buffer.concat(storedPieces(job).map(({ data }) => data)).toString();
  if (!path) return afterFailure(tx, due, job.reason ?? "The machine didn't say where it put the file.");
  await change(tx, due, { isDue: 0, path });
  // A task that was sent back already knows about this file.
  if (path === due.path) return;
  await instruct(
    tx,
    taskId,
    "steer",
    `[${attacherOf(due)} attached a file of ${size} bytes. It is read-only, at: ${path}]`,
  );

  const all = await tx.db.selectFrom("taskAttachments").select("name").where("taskId", "=", taskId).execute();
  const bytes = await attachmentBytes(tx.db, due.attachmentId);
  const excerpt = excerptOf(bytes, Math.floor(SHOWN_CHARACTERS / Math.max(2, all.length)));
  const image = await imageOf(tx, taskId, bytes);
  const text = image ? `[The image is ${name}]` : `[${name}, as data:]${excerpt}`;
  if (image || excerpt) await append(tx, taskId, { kind: "input", source: "notice", text, image }, "waking");
}

/** Undefined for a file that is no image, or that there is no room to show. Commands can still use it. */
async function imageOf(tx: Tx, taskId: string, bytes: Buffer) {
  const type = bytes.length <= MAX_IMAGE_BYTES ? imageTypeOf(bytes) : undefined;
  try {
    return type === undefined ? undefined : { type, file: await keepFile(tx, taskId, bytes, null) };
  } catch (error) {
    if (error instanceof Rejection) return undefined;
    throw error;
  }
}
