/** A daemon from before the folder program still runs commands. What needs that program waits for its upgrade. */
import { quoted } from "../../common/literal.ts";
import type { Tx } from "../store/store.ts";
import { changeFolder } from "../tasks/folder-record.ts";
import { alertOwner } from "../threads/notices.ts";

export const howToUpgrade = (machine: string) =>
  `The daemon on ${machine} is too old for tasks' folders. Upgrade Farhand there, and restart the daemon.`;

/** Tells the owner once for each task. */
export async function announceUpgradeWaits(tx: Tx): Promise<void> {
  const waiting = await tx.db
    .selectFrom("folders")
    .innerJoin("tasks", "tasks.id", "taskId")
    .innerJoin("machines", "machines.id", "machineId")
    .select(["taskId", "title", "threadId", "name", "endedAt"])
    .where("needsUpgrade", "=", 1)
    .where("upgradeTold", "=", 0)
    .where("isAhead", "=", 0)
    .where("jobId", "is", null)
    .where("folders.state", "in", ["unprepared", "waiting", "ready"])
    .where((row) =>
      row.or([
        row.and([row("endedAt", "is", null), row("folders.state", "!=", "ready")]),
        row.and([row("endedAt", "is not", null), row("folders.state", "=", "ready"), row("kind", "!=", "plain")]),
      ]),
    )
    .execute();
  for (const { taskId, title, threadId, name, endedAt } of waiting) {
    await changeFolder(tx, taskId, { upgradeTold: 1 });
    const what =
      endedAt === null ? `${quoted(title)} is waiting` : `The changes of ${quoted(title)} can't be listed yet`;
    await alertOwner(tx, threadId, `${what}. ${howToUpgrade(name)} It then goes on by itself.`);
  }
}
