import { z } from "zod";
import { getTaskCommand } from "../../calls/awaited-jobs.ts";
import { defineTool } from "../../loop/tool.ts";
import { quickJob } from "./quick-job.ts";

const PAGE_BYTES = 16_000;

export const output = defineTool({
  name: "output",
  description: "Read a page of a job's output, from a byte offset, or only the lines that hold search.",
  args: { job: z.string(), offset: z.int().min(0).optional(), search: z.string().max(200).optional() },
  async run(turn, { job, offset = 0, search }, call) {
    const { id } = await getTaskCommand(turn.tx.db, turn.session, job);
    return quickJob(turn, call, {
      case: "output",
      value: { jobId: id, offset: BigInt(offset), length: PAGE_BYTES, search },
    });
  },
});
