/** Manages a program's rows, from the Worker's call that starts it to the result that ends it. */
import { randomInt } from "node:crypto";
import { stopJob } from "../../machines/jobs.ts";
import type { CallRef } from "../../sessions/events.ts";
import { append } from "../../sessions/sessions.ts";
import { newId } from "../../store/ids.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db, Tx } from "../../store/store.ts";
import type { Row } from "../../store/tables.ts";
import { changeAhead } from "../awaited-jobs.ts";
import { awaited } from "../open-calls.ts";
import { logResult } from "../turn-results.ts";
import { addInput, OF_PROGRAM } from "./inputs.ts";
import { MAX_PROGRAMS } from "./limits.ts";
import type { Ending, Source } from "./sandbox/messages.ts";

/** A seed is used as a time, so this stays well within the range of a Date. */
const SEEDS = 2 ** 42;
const MAX_NAMED = 5;
const CUT_SHORT = "The program ended before this call did.";

export type Program = Row<"programs">;

export const programsOf = (db: Db, taskId: string) =>
  db.selectFrom("programs").selectAll().where("taskId", "=", taskId).orderBy("replySeq").orderBy("callIndex").execute();

export async function beginProgram(tx: Tx, taskId: string, call: CallRef, code: string): Promise<string> {
  const running = (await programsOf(tx.db, taskId)).map(({ id }) => id);
  if (running.length >= MAX_PROGRAMS)
    throw new Rejection("too_many", `${running.join(", ")} are still running. Wait for one, or stop it.`);
  const id = newId("program");
  const waitsFor = await changeAhead(tx.db, taskId);
  await tx.db
    .insertInto("programs")
    .values({ id, taskId, replySeq: call.reply, callIndex: call.index, waitsFor })
    .execute();
  const body = JSON.stringify({ code, seed: randomInt(1, SEEDS) } satisfies Source);
  await tx.db.insertInto("programInputs").values({ programId: id, position: 0, body }).execute();
  await addInput(tx, id, {});
  return id;
}

/** Ends a program: stops the calls that it still waits for, and gives the Worker its result. */
export async function endProgram(
  tx: Tx,
  program: Program,
  { text, isError, printed, asked = 0 }: Ending,
): Promise<void> {
  const { id, taskId, replySeq, callIndex, calls } = program;
  const unfinished = await tx.db
    .selectFrom("programCalls")
    .selectAll()
    .where("programId", "=", id)
    .orderBy("seq")
    .execute();
  for (const { seq, number } of unfinished) {
    await dropCall(tx, taskId, seq);
    await append(tx, taskId, { kind: "answer", program: id, number, text: CUT_SHORT, isError: true }, "passive");
  }
  await tx.db.deleteFrom("programs").where("id", "=", id).execute();

  const named = unfinished.slice(0, MAX_NAMED).map(({ seq }) => seq);
  const remarks = [
    isError && calls > 0 && `Calls that it had made: ${calls}. What they did stands.`,
    named.length > 0 &&
      `Calls that hadn't ended: ${unfinished.length} (events ${named.join(", ")}). They were stopped, and may or may not have taken effect.`,
    !isError && asked > calls && `Calls that were never made, because it didn't await them: ${asked - calls}.`,
  ].filter(Boolean);
  const parts = [
    isError ? `The program failed. ${text}` : text || (printed ? "" : "(It returned nothing.)"),
    printed && `[It printed:]\n${printed.trimEnd()}`,
    remarks.length > 0 && `[${remarks.join(" ")}]`,
  ];
  const call = { reply: replySeq, index: callIndex };
  await logResult(tx, program, { kind: "result", call, text: parts.filter(Boolean).join("\n"), isError });
}

async function dropCall(tx: Tx, taskId: string, seq: number): Promise<void> {
  await tx.db.deleteFrom("errands").where("taskId", "=", taskId).where("replySeq", "=", seq).execute();
  const jobs = awaited(tx.db).select("isDraft").where("taskId", "=", taskId).where("replySeq", "=", seq);
  for (const { jobId, kind, isDraft } of await jobs.where("callIndex", "=", OF_PROGRAM).execute()) {
    await tx.db.deleteFrom("awaitedJobs").where("jobId", "=", jobId).execute();
    // A request to an MCP server may carry the end of the handshake, which later requests count on.
    if (kind !== "input" || isDraft) await stopJob(tx, jobId);
  }
  tx.hint(`task:${taskId}`);
}

/** A restored database doesn't know which calls a program has made since the backup. Continuing could repeat them. */
export async function endProgramsAfterRestore(tx: Tx): Promise<void> {
  const text =
    "The brain's database was restored to an earlier state, and the program may have got further than this log shows. Check its effects before you repeat any.";
  // Running commands finish, as any do after a restore. With no program's call waiting, their ends go to the Worker.
  const commands = awaited(tx.db).where("kind", "=", "command").where("reader", "is", null);
  for (const { taskId, replySeq } of await commands.where("callIndex", "=", OF_PROGRAM).execute())
    await tx.db.deleteFrom("programCalls").where("taskId", "=", taskId).where("seq", "=", replySeq).execute();
  for (const program of await tx.db.selectFrom("programs").selectAll().execute())
    await endProgram(tx, program, { text, isError: true });
}
