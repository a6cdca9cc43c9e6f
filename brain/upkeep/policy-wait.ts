/** A machine whose policy is broken starts no jobs until its owner corrects the file. */
import { literal, quoted } from "../../common/literal.ts";
import { openJobs } from "../machines/jobs.ts";
import type { Tx } from "../store/store.ts";
import { alertOwner } from "../threads/notices.ts";

/** Tells the owner once for each task that waits. The cause names paths, so it goes only where the owner alone reads. */
export async function announcePolicyWaits(tx: Tx): Promise<void> {
  const listingChanges = openJobs(tx.db).clearSelect().select("scope").where("kind", "=", "folderWork");
  const broken = tx.db.selectFrom("machines").select(["id", "name", "policyProblem"]).where("linkId", "is not", null);
  for (const { id, name, policyProblem } of await broken.where("policyProblem", "is not", null).execute()) {
    const waiting = await tx.db
      .updateTable("tasks")
      .set({ policyTold: 1 })
      .where("machineId", "=", id)
      .where("policyTold", "=", 0)
      .where("isAhead", "=", 0)
      .where((row) => row.or([row("state", "=", "waiting_machine"), row("id", "in", listingChanges)]))
      .returning(["title", "threadId"])
      .execute();
    for (const { title, threadId } of waiting) {
      const lines = [
        `${quoted(title)} is waiting, because the policy on ${name} is broken. It goes on by itself once that is corrected.`,
        literal(policyProblem ?? ""),
      ];
      await alertOwner(tx, threadId, lines.join("\n"));
    }
  }
}
