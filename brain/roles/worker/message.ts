import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { messagePeer } from "../../tasks/peers.ts";
import { getTask } from "../../tasks/tasks.ts";

/** A Worker learns of this tool from the notice that names the other Workers of its request. */
export const message = defineTool({
  name: "message",
  description: "Tell the Worker of another task of the same request something.",
  args: { task: z.string().trim().min(1).max(200), text: z.string().trim().min(1).max(4000) },
  async run({ tx, session }, { task, text }) {
    const left = await messagePeer(tx, await getTask(tx.db, session), task, text);
    return { result: `Sent. It may not answer, so carry on. You can send ${left} more.`, wake: false };
  },
});
