import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { answerThread } from "../../triggers/inbox.ts";
import { threadFor } from "./origin.ts";

export const reply = defineTool({
  name: "reply",
  description: "Post to a thread.",
  last: true,
  args: {
    text: z.string().trim().min(1).max(100_000),
    thread: z.string().optional().describe("May be left out when the newest messages share one."),
  },
  async run(turn, { text, thread }) {
    await answerThread(turn.tx, await threadFor(turn, thread), text, turn.read);
    return { result: "Posted.", wake: false };
  },
});
