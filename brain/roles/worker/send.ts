import { z } from "zod";
import { MAX_HANDED_BYTES } from "../../calls/results/files.ts";
import { defineTool } from "../../loop/tool.ts";
import { quickJob } from "./quick-job.ts";

export const send = defineTool({
  name: "send",
  description: "Hand a file to the owner.",
  args: { path: z.string().min(1) },
  run: (turn, { path }, call) =>
    quickJob(
      turn,
      call,
      { case: "read", value: { path, wholeUpTo: MAX_HANDED_BYTES } },
      { reader: { as: "file", path } },
    ),
});
