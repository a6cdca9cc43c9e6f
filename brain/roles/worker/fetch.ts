import { z } from "zod";
import { fetchLine } from "../../calls/results/web-page.ts";
import { defineTool } from "../../loop/tool.ts";
import { quickJob } from "./quick-job.ts";

export const fetchPage = defineTool({
  name: "fetch",
  description: "Read a web page as text.",
  args: { url: z.url({ protocol: /^https?$/ }).max(4000) },
  run: (turn, { url }, call) =>
    quickJob(
      turn,
      call,
      { case: "command", value: { line: fetchLine(url) } },
      { summary: `fetch ${url}`, reader: { as: "page" } },
    ),
});
