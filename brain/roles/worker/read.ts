import { z } from "zod";
import { MAX_IMAGE_BYTES } from "../../../common/limits.ts";
import { defineTool } from "../../loop/tool.ts";
import { quickJob } from "./quick-job.ts";

export const read = defineTool({
  name: "read",
  description: "Read a text file as numbered lines, see an image, or list a folder.",
  args: { path: z.string().min(1), line: z.uint32().optional().describe("First line."), limit: z.uint32().optional() },
  gives: { type: "string", note: "The whole text, without line numbers. For a folder, a name on each line." },
  run: (turn, { path, line, limit }, call) =>
    /\.(png|jpe?g|gif|webp)$/i.test(path)
      ? quickJob(turn, call, { case: "read", value: { path, wholeUpTo: MAX_IMAGE_BYTES } }, { reader: { as: "image" } })
      : quickJob(turn, call, { case: "read", value: { path, firstLine: line, maxLines: limit, numbered: true } }),
});
