import { z } from "zod";
import { getTaskCommand } from "../../calls/awaited-jobs.ts";
import { defineTool } from "../../loop/tool.ts";
import { stopJob } from "../../machines/jobs.ts";

export const stop = defineTool({
  name: "stop",
  description: "Stop a job and all its processes.",
  args: { job: z.string() },
  async run({ tx, session }, args) {
    const job = await getTaskCommand(tx.db, session, args.job);
    if (job.endedAt !== null) return { result: `${job.id} has already ended.`, wake: true };
    await stopJob(tx, job.id);
    // Its end is now what the Worker waits for, even if it was started in the background.
    await tx.db.updateTable("awaitedJobs").set({ background: 0 }).where("jobId", "=", job.id).execute();
    return { result: `Stopping ${job.id}.`, wake: false };
  },
});
