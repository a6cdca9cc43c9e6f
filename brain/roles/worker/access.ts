import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { letRead } from "../../tasks/folder-record.ts";
import { getTask } from "../../tasks/tasks.ts";

/** A Worker learns of this tool only from the notice that describes its clone. */
export const access = defineTool({
  name: "access",
  description: "Let your jobs read another folder of a workspace.",
  args: { folder: z.string().min(1).max(2000) },
  async run({ tx, session }, { folder }) {
    const path = await letRead(tx, await getTask(tx.db, session), folder);
    return { result: `Jobs that you start from now on can read ${path}, if it exists in a workspace.`, wake: true };
  },
});
