import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { quickJob } from "./quick-job.ts";

export const write = defineTool({
  name: "write",
  description: "Create or replace a whole file.",
  args: { path: z.string().min(1), content: z.string() },
  run: (turn, value, call) => quickJob(turn, call, { case: "write", value }),
});
