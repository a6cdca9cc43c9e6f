import { z } from "zod";
import { threadOfLink } from "../../connectors/github/threads.ts";
import { HOW_TO_WAIT, subscribeFurther } from "../../intake/subscribing.ts";
import { defineTool } from "../../loop/tool.ts";
import { Rejection } from "../../store/rejection.ts";
import { getTask } from "../../tasks/tasks.ts";
import { findThread } from "../../threads/threads.ts";

/** A Worker learns of this tool from its brief, if its task came from a source. */
export const subscribe = defineTool({
  name: "subscribe",
  description: "Follow another thread.",
  args: { thread: z.string().trim().min(1).max(300) },
  async run({ tx, session }, args) {
    const thread = threadOfLink(args.thread) ?? (await findThread(tx.db, args.thread))?.id;
    if (!thread) throw new Rejection("not_found", "Give a thread's id, or the link of an issue or a pull request.");
    await subscribeFurther(tx, await getTask(tx.db, session), thread);
    return { result: `You follow ${thread}. ${HOW_TO_WAIT}`, wake: false };
  },
});
