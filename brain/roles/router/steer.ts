import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { passCommands } from "../../plugins/skills.ts";
import { isRemoteTaskId } from "../../tasks/remote-tasks.ts";
import { reopenTask } from "../../tasks/reopen.ts";
import { steerTask } from "../../tasks/tasks.ts";
import { originOf, taskInReach } from "./origin.ts";
import { steerRemote } from "./other-agents.ts";

export const steer = defineTool({
  name: "steer",
  description: "Send a task's Worker an instruction or an answer. Resumes a paused task, and sends back an ended one.",
  advances: true,
  args: {
    task: z.string(),
    text: z.string().trim().min(1).max(100_000).describe("A file_ id in it attaches that file."),
    follow: z.boolean().optional().describe("As in delegate."),
  },
  async run(turn, args) {
    if (isRemoteTaskId(args.task)) return steerRemote(turn, args.task, args.text);
    const task = await taskInReach(turn, args.task);
    const origin = await originOf(turn, task.threadId, { isSteering: true });
    await (task.endedAt === null ? steerTask : reopenTask)(turn.tx, task, args.text, origin);
    await passCommands(turn.tx, task, origin, args.text);
    if (args.follow)
      await turn.tx.db.updateTable("tasks").set({ routerFollows: 1 }).where("id", "=", task.id).execute();
    return { result: "Sent.", wake: false };
  },
});
