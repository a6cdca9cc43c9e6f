import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { isRemoteTaskId } from "../../tasks/remote-tasks.ts";
import { cancelTask, linkTriggers } from "../../tasks/tasks.ts";
import { originOf, taskInReach } from "./origin.ts";
import { cancelRemote } from "./other-agents.ts";

export const cancel = defineTool({
  name: "cancel",
  description: "End a task and stop its commands. What it has changed stays changed.",
  advances: true,
  args: { task: z.string() },
  async run(turn, args) {
    if (isRemoteTaskId(args.task)) return cancelRemote(turn, args.task);
    const task = await taskInReach(turn, args.task);
    await cancelTask(turn.tx, task);
    await linkTriggers(turn.tx, task.id, await originOf(turn, task.threadId), { awaitsEnd: 0 });
    return { result: "Cancelled.", wake: false };
  },
});
