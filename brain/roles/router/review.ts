import { z } from "zod";
import { giveVerdict, VERDICTS } from "../../folders/review.ts";
import { defineTool } from "../../loop/tool.ts";
import { Rejection } from "../../store/rejection.ts";
import { linkTriggers } from "../../tasks/tasks.ts";
import { originOf, visibleTask } from "./origin.ts";

export const review = defineTool({
  name: "review",
  description:
    "Carry out the owner's word on an ended task's changes. accept takes commits and files, apply only files, undo reverses either, and resolve has the Worker settle a conflict. The outcome is posted for you.",
  advances: true,
  args: { task: z.string(), verdict: z.enum(VERDICTS), paths: z.array(z.string().max(4096)).max(100).optional() },
  async run(turn, args) {
    const task = await visibleTask(turn, args.task);
    const origin = await originOf(turn, task.threadId);
    if (!origin.asked || origin.trust !== "owner")
      throw new Rejection(
        "forbidden",
        `Only the owner can say so, to you or with \`farhand task ${args.verdict} ${task.id}\`.`,
      );
    await giveVerdict(turn.tx, task, args.verdict, { paths: args.paths });
    await linkTriggers(turn.tx, task.id, origin);
    return { result: "Under way.", wake: false };
  },
});
