/**
 * Advances a program: runs it on its new inputs, and commits the calls that follow. A crash before the commit loses
 * nothing.
 */
import type { RoleOf } from "../../loop/role.ts";
import { runCall, type Tool } from "../../loop/tool.ts";
import { findJob } from "../../machines/jobs.ts";
import { append } from "../../sessions/sessions.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db, Store, Tx } from "../../store/store.ts";
import { abridged, addInput, answerCall, OF_PROGRAM, type Settlement } from "./inputs.ts";
import { endProgram, type Program } from "./lifetime.ts";
import type { Threads } from "./replay.ts";
import type { Call, Progress } from "./sandbox/messages.ts";

const SKIPPED = "It wasn't run, because a write or edit before it failed.";
const BROKEN = "The brain couldn't make its next calls. The brain's log says why.";

/** A paused task's program makes no calls. The results of its earlier calls are kept until the task resumes. */
const mayRun = (db: Db) =>
  db
    .selectFrom("programs")
    .innerJoin("sessions", "sessions.id", "taskId")
    .innerJoin("tasks", "tasks.id", "taskId")
    .leftJoin("jobs", "jobs.id", "programs.waitsFor")
    .selectAll("programs")
    .select("tasks.machineId")
    .where("sessions.state", "=", "active")
    .where((row) => row.or([row("jobs.id", "is", null), row("jobs.endedAt", "is not", null)]));

export const duePrograms = (db: Db, now: number) =>
  mayRun(db).where((row) => row.or([row("inputs", ">", row.ref("seen")), row("wakeAt", "<=", now)]));

/** Returns undefined if the program wasn't due. Any other result means that it may be due again. */
export async function advanceProgram(
  store: Store,
  roleOf: RoleOf,
  threads: Threads,
  id: string,
  signal: AbortSignal,
): Promise<Pick<Progress, "wakeAt"> | undefined> {
  const program = await duePrograms(store.db, store.now()).where("programs.id", "=", id).executeTakeFirst();
  if (!program) return undefined;
  /** Does nothing if another replica has moved the program on, or if it was stopped or paused meanwhile. */
  const commit = (work: (tx: Tx) => Promise<unknown>) =>
    store.transactOn(program.machineId, async (tx) => {
      const unmoved = mayRun(tx.db).where("programs.id", "=", id).where("seen", "=", program.seen);
      if (await unmoved.executeTakeFirst()) await work(tx);
    });

  if (program.seen === program.inputs) {
    await commit((tx) => addInput(tx, id, {}));
    return {};
  }
  if (program.seen === 0 && program.waitsFor && (await findJob(store.db, program.waitsFor))?.state !== "exited") {
    await commit((tx) => endProgram(tx, program, { text: SKIPPED, isError: true }));
    return {};
  }

  const { tools } = await roleOf(store.db, { id: program.taskId, role: "worker" });
  const progress = await threads.advance(program, signal);
  if (!progress) return undefined;
  const { calls, ending, seen, digest, wakeAt } = progress;
  await commit(async (tx) => {
    if (ending) return endProgram(tx, program, ending);
    const isMade = await tx.attempt("make a program's calls", async () => {
      const moved = { seen, digest, wakeAt: wakeAt ?? null, calls: program.calls + calls.length };
      await tx.db.updateTable("programs").set(moved).where("id", "=", id).execute();
      for (const call of calls) await makeCall(tx, program, tools, call);
    });
    if (!isMade) await endProgram(tx, program, { text: BROKEN, isError: true });
  });
  return { wakeAt };
}

/** Makes a program's call with the same tool as the Worker's own calls, so the same rules apply. */
async function makeCall(tx: Tx, program: Program, tools: Tool[], { number, name, args }: Call): Promise<void> {
  const { id, taskId, replySeq, callIndex } = program;
  const run = { reply: replySeq, index: callIndex };
  const text = abridged(`${name} ${args}`);
  const seq = await append(tx, taskId, { kind: "call", program: id, number, text, run }, "passive");
  const settlement = await runTool(tx, taskId, seq, tools, { name, arguments: args }).catch((error) => {
    if (error instanceof Rejection) return { error: error.message };
    throw error;
  });
  if (settlement) await answerCall(tx, id, number, settlement);
  else await tx.db.insertInto("programCalls").values({ taskId, seq, programId: id, number }).execute();
}

/** Undefined if the result comes later. For a command in the foreground, that is when it ends. */
async function runTool(
  tx: Tx,
  session: string,
  seq: number,
  tools: Tool[],
  block: { name: string; arguments: string },
): Promise<Settlement | undefined> {
  if (tools.some(({ spec, isDirectOnly }) => isDirectOnly && spec.name === block.name))
    throw new Rejection("invalid", `A program can't call ${block.name}. Return, and then call it yourself.`);
  const turn = { tx, session, since: seq, read: seq, reply: seq };
  const outcome = await runCall(turn, tools, block, { reply: seq, index: OF_PROGRAM });
  if ("pending" in outcome) return undefined;
  const jobs = tx.db
    .selectFrom("awaitedJobs")
    .select("jobId")
    .where("taskId", "=", session)
    .where("replySeq", "=", seq);
  return (await jobs.where("background", "=", 0).executeTakeFirst())
    ? undefined
    : { value: outcome.value ?? outcome.result };
}
