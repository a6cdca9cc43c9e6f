/** A machine whose policy is broken starts no jobs until its owner corrects the file. */
import { literal, quoted } from "../../common/literal.ts";
import type { Db } from "../store/store.ts";
import type { Duty } from "../tasks/duty.ts";
import { alertOwner } from "../threads/notices.ts";

function untold(db: Db) {
  const tasks = db
    .selectFrom("tasks")
    .innerJoin("machines", "machines.id", "tasks.machineId")
    .select(["tasks.id as taskId", "title", "threadId", "name", "policyProblem"])
    .where("linkId", "is not", null)
    .where("policyProblem", "is not", null)
    .where("policyTold", "=", 0)
    .where("isAhead", "=", 0);
  return [
    tasks.where("tasks.endedAt", "is", null).where("state", "=", "waiting_machine"),
    tasks
      .innerJoin("jobs", "jobs.scope", "tasks.id")
      .where("jobs.endedAt", "is", null)
      .where("kind", "=", "folderWork"),
  ];
}

/**
 * Tells the owner once for each waiting task. The cause names paths, so it is posted only where nobody else can read
 * it.
 */
export const announcePolicyWait: Duty = {
  due: untold,
  async carryOut(tx, taskId) {
    for (const query of untold(tx.db)) {
      const waiting = await tx.db
        .selectFrom(query.as("task"))
        .selectAll()
        .where("taskId", "=", taskId)
        .executeTakeFirst();
      if (!waiting) continue;
      const { title, threadId, name, policyProblem } = waiting;
      const lines = [
        `${quoted(title)} is waiting, because the policy on ${name} is broken. It goes on by itself once that is corrected.`,
        literal(policyProblem ?? ""),
      ];
      await tx.attempt("say that a policy is broken", async () => {
        await tx.db.updateTable("tasks").set({ policyTold: 1 }).where("id", "=", taskId).execute();
        await alertOwner(tx, threadId, lines.join("\n"));
      });
    }
  },
};
