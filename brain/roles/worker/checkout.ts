import { z } from "zod";
import { changePlace } from "../../folders/in-place-checkout.ts";
import { defineTool } from "../../loop/tool.ts";

/** A Worker learns of this tool only if its folder holds repositories, or is too large for its checkpoint. */
export const checkout = defineTool({
  name: "checkout",
  description: "Move into a clone of your own of a repository, or into a smaller folder.",
  args: { folder: z.string().min(1).max(2000), undo: z.boolean().optional() },
  async run({ tx, session }, { folder, undo = true }) {
    await changePlace(tx, session, folder, !undo);
    return { result: "Your new folder follows.", wake: false };
  },
});
