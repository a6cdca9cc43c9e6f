import { z } from "zod";
import { getTaskCommand, lookAgainSoon } from "../../calls/awaited-jobs.ts";
import { defineTool } from "../../loop/tool.ts";
import { quickJob } from "./quick-job.ts";

export const input = defineTool({
  name: "input",
  description: "Type into a pty or background job. End a line with \\n.",
  args: { job: z.string(), text: z.string(), close: z.boolean().optional().describe("Then end its input.") },
  async run(turn, { job, text, close }, call) {
    const target = await getTaskCommand(turn.tx.db, turn.session, job);
    const outcome = await quickJob(turn, call, {
      case: "input",
      value: { jobId: target.id, data: Buffer.from(text), close },
    });
    await lookAgainSoon(turn.tx, target);
    return outcome;
  },
});
