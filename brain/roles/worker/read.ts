import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { quickJob } from "./quick-job.ts";

export const read = defineTool({
  name: "read",
  description: "Read a text file a page at a time, or list a folder.",
  args: { path: z.string().min(1), line: z.uint32().optional().describe("First line.") },
  run: (turn, { path, line }, call) => quickJob(turn, call, { case: "read", value: { path, firstLine: line } }),
});
