import { z } from "zod";
import { fetchLine } from "../../calls/web/page.ts";
import { keptText, pageOf } from "../../calls/web/paging.ts";
import { defineTool } from "../../loop/tool.ts";
import { quickJob } from "./quick-job.ts";

export const fetchPage = defineTool({
  name: "fetch",
  description: "Read a web page's main content as Markdown, or all of it with whole.",
  args: {
    url: z.url({ protocol: /^https?$/ }).max(4000),
    page: z.int().min(1).optional(),
    whole: z.boolean().optional(),
  },
  async run(turn, { url, page = 1, whole = false }, call) {
    const request = { url, page, whole };
    const kept = page > 1 && (await keptText(turn.tx.db, turn.session, request));
    if (kept) return { result: pageOf(kept, request), wake: true };
    return quickJob(
      turn,
      call,
      { case: "command", value: { line: fetchLine(url) } },
      { summary: `fetch ${url}`, reader: { as: "page", request } },
    );
  },
});
