import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { listTunables, propose, textInForce } from "../../memory/tuning.ts";
import { Rejection } from "../../store/rejection.ts";

export const setting = defineTool({
  name: "setting",
  description: "Read a prompt or a trigger rule as it is in force. With no name, list them.",
  args: { name: z.string().optional() },
  async run({ tx: { db } }, { name }) {
    const result = name ? await textInForce(db, name) : (await listTunables(db)).map(({ target }) => target).join(", ");
    return { result, wake: true };
  },
});

export const proposeTool = defineTool({
  name: "propose",
  description: "Propose an edit of a setting to the owner.",
  args: {
    name: z.string(),
    old: z.string().optional().describe("Text that it holds once. Left out: add to its end."),
    new: z.string(),
    why: z.string().trim().min(1).max(1000),
  },
  async run({ tx }, { name, old, new: fresh, why }) {
    const before = await textInForce(tx.db, name);
    if (old && before.split(old).length !== 2)
      throw new Rejection("invalid", `${name} must hold old exactly once. Read it again.`);
    const id = await propose(tx, name, old ? before.replace(old, () => fresh) : `${before}\n\n${fresh}`, why);
    return {
      result: `Proposed as ${id}. Nothing changes until the owner runs \`farhand proposal approve ${id}\`.`,
      wake: false,
    };
  },
});
