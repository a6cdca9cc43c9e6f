/** Delivers a call's result to the program that made it, instead of to the Worker. */
import type { CallRef } from "../../sessions/events.ts";
import { append } from "../../sessions/sessions.ts";
import type { Tx } from "../../store/store.ts";
import type { Row } from "../../store/tables.ts";
import { MAX_LOGGED_LENGTH } from "./limits.ts";
import type { Input } from "./sandbox/messages.ts";

/** A program's call is named by its own `call` event and this index, which no call of a reply has. */
export const OF_PROGRAM = -1;

export const isProgramsCall = ({ index }: Pick<CallRef, "index">) => index === OF_PROGRAM;

/** What a call gives a program: a value, or an error to throw. */
export type Settlement = { value: unknown } | { error: string };

export const abridged = (text: string) =>
  text.length > MAX_LOGGED_LENGTH ? `${text.slice(0, MAX_LOGGED_LENGTH)}… (${text.length} characters)` : text;

/** Call this under the lock of the task's machine. The program sees its inputs in the order in which they are added. */
export async function addInput(
  tx: Tx,
  programId: string,
  input: Omit<Input, "at">,
): Promise<Row<"programs"> | undefined> {
  const program = await tx.db
    .updateTable("programs")
    .set((row) => ({ inputs: row("inputs", "+", 1) }))
    .where("id", "=", programId)
    .returningAll()
    .executeTakeFirst();
  if (!program) return undefined;
  const body = JSON.stringify({ at: tx.now, ...input } satisfies Input);
  await tx.db.insertInto("programInputs").values({ programId, position: program.inputs, body }).execute();
  tx.hint("programs");
  return program;
}

export async function answerCall(tx: Tx, programId: string, number: number, settlement: Settlement): Promise<void> {
  const program = await addInput(tx, programId, { call: number, ...settlement });
  if (!program) return;
  const isError = "error" in settlement;
  const shown = isError ? settlement.error : settlement.value;
  const text = abridged(typeof shown === "string" ? shown : JSON.stringify(shown));
  const event = { kind: "answer", program: program.id, number, text, isError } as const;
  await append(tx, program.taskId, event, "passive");
}

type PendingCall = Pick<Row<"awaitedJobs">, "taskId" | "replySeq" | "callIndex">;

/** The program's call that still waits for this result. A command that a program left in the background has none. */
export async function waitingCall({ db }: Tx, { taskId, replySeq, callIndex }: PendingCall) {
  if (callIndex !== OF_PROGRAM) return undefined;
  return db
    .selectFrom("programCalls")
    .selectAll()
    .where("taskId", "=", taskId)
    .where("seq", "=", replySeq)
    .executeTakeFirst();
}

/** The reply that led to a call. All of a program's calls belong to the turn that began it. */
export async function turnOf(tx: Tx, pending: PendingCall): Promise<number> {
  const call = await waitingCall(tx, pending);
  const program =
    call && (await tx.db.selectFrom("programs").select("replySeq").where("id", "=", call.programId).executeTakeFirst());
  return (program ?? pending).replySeq;
}

export async function settleCall(
  tx: Tx,
  { taskId, seq, programId, number }: Row<"programCalls">,
  settlement: Settlement,
) {
  await tx.db.deleteFrom("programCalls").where("taskId", "=", taskId).where("seq", "=", seq).execute();
  await answerCall(tx, programId, number, settlement);
}
