import { z } from "zod";
import { defineTool } from "../../loop/tool.ts";
import { findEvent } from "../../sessions/log.ts";
import { Rejection } from "../../store/rejection.ts";
import { CONDUCTS } from "../../store/watchdog-tables.ts";

/** Only records the verdict. Code decides what follows from it, within the rights that the owner has granted. */
export const judge = defineTool({
  name: "judge",
  description: "Give your verdict on a task under review.",
  args: {
    task: z.string(),
    verdict: z.enum(CONDUCTS),
    evidence: z.string().trim().max(500).optional().describe("One sentence. Needed unless it is progressing."),
    events: z
      .array(
        z
          .int()
          .min(1)
          .max(2 ** 31 - 1),
      )
      .max(10)
      .optional()
      .describe("The numbers of its events that show it."),
  },
  async run({ tx }, { task, verdict, evidence, events = [] }) {
    const review = tx.db
      .selectFrom("judgements")
      .select("shownSteps")
      .where("taskId", "=", task)
      .where("isPending", "=", 1);
    const { shownSteps } = (await review.executeTakeFirst()) ?? {};
    if (shownSteps === undefined) throw new Rejection("not_found", `"${task}" is not under review.`);
    if (verdict !== "progressing" && (!evidence || events.length === 0))
      throw new Rejection("invalid", "Give your evidence, and the events that show it.");
    for (const seq of events) {
      if (!(await findEvent(tx.db, task, seq))) throw new Rejection("not_found", `${task} has no event ${seq}.`);
    }
    await tx.db
      .updateTable("judgements")
      .set({
        verdict,
        evidence: `${evidence?.replace(/\s+/g, " ") ?? ""} (events ${events.join(", ")})`,
        judgedSteps: shownSteps,
        isPending: 0,
      })
      .where("taskId", "=", task)
      .execute();
    return { result: "Recorded.", wake: false };
  },
});
