import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { quickJob } from "./quick-job.ts";

export const edit = defineTool({
  name: "edit",
  description: "Replace old with new in a file. old must match exactly one place.",
  args: { path: z.string().min(1), old: z.string().min(1), new: z.string() },
  run: (turn, args, call) =>
    quickJob(turn, call, { case: "edit", value: { path: args.path, oldText: args.old, newText: args.new } }),
});
