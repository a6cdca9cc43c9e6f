import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { cancelTask, getTask, linkTriggers } from "../../tasks/tasks.ts";
import { originOf } from "./origin.ts";

export const cancel = defineTool({
  name: "cancel",
  description: "End a task and stop its commands. What it has changed stays changed.",
  args: { task: z.string() },
  async run(turn, { task }) {
    await cancelTask(turn.tx, await getTask(turn.tx.db, task));
    await linkTriggers(turn.tx, task, await originOf(turn));
    return { result: "Cancelled.", wake: false };
  },
});
