import { z } from "zod";
import { moveToClone } from "../../folders/preparing.ts";
import { defineTool } from "../../loop/tool.ts";

/** Offered only by the notice of a folder that holds repositories. */
export const checkout = defineTool({
  name: "checkout",
  description: "Move into a clone of your own of a repository.",
  args: { folder: z.string().min(1).max(2000) },
  async run({ tx, session }, { folder }) {
    await moveToClone(tx, session, folder);
    return { result: "Your new folder follows.", wake: false };
  },
});
