import { z } from "zod";
import { getTaskCommand } from "../../calls/awaited-jobs.ts";
import { isProgramsCall } from "../../calls/programs/inputs.ts";
import { endProgram, programsOf } from "../../calls/programs/lifetime.ts";
import type { Reader } from "../../calls/results/reader.ts";
import { defineTool, type Outcome, type Turn } from "../../loop/tool.ts";
import { stopJob } from "../../machines/jobs.ts";
import { Rejection } from "../../store/rejection.ts";

export const stop = defineTool({
  name: "stop",
  description: "Stop a job and all its processes.",
  args: { job: z.string() },
  async run(turn, args, call) {
    const { tx, session } = turn;
    if (args.job.startsWith("program_") && !isProgramsCall(call)) return stopProgram(turn, args.job);
    const job = await getTaskCommand(tx.db, session, args.job);
    if (job.endedAt !== null) return { result: `${job.id} has already ended.`, wake: true };
    await stopJob(tx, job.id);
    // Its end is now what the caller waits for, even if it was started in the background.
    const forProgram = isProgramsCall(call) && {
      replySeq: call.reply,
      callIndex: call.index,
      reader: JSON.stringify({ as: "stop" } satisfies Reader),
    };
    await tx.db
      .updateTable("awaitedJobs")
      .set({ background: 0, ...forProgram })
      .where("jobId", "=", job.id)
      .where("background", "=", 1)
      .execute();
    return { result: `Stopping ${job.id}.`, wake: false };
  },
});

async function stopProgram({ tx, session }: Turn, id: string): Promise<Outcome> {
  const running = await programsOf(tx.db, session);
  const program = running.find((one) => one.id === id);
  if (!program) {
    const ids = running.map((one) => one.id).join(", ") || "none";
    throw new Rejection("not_found", `No program "${id.slice(0, 64)}" is running. Still running: ${ids}.`);
  }
  await endProgram(tx, program, { text: "You stopped it.", isError: true });
  return { result: `Stopped ${id}.`, wake: true };
}
