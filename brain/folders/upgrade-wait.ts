/** A daemon that predates the folder program still runs commands. Work that needs the program waits for an upgrade. */
import { quoted } from "../../common/literal.ts";
import type { Db } from "../store/store.ts";
import type { Duty } from "../tasks/duty.ts";
import { changeFolder } from "../tasks/folder-record.ts";
import { alertOwner } from "../threads/notices.ts";

export const howToUpgrade = (machine: string) =>
  `The daemon on ${machine} is too old for tasks' folders. Upgrade Farhand there, and restart the daemon.`;

const untold = (db: Db) =>
  db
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
    );

/** Tells the owner once for each task. */
export const announceUpgradeWait: Duty = {
  due: (db) => [untold(db)],
  async carryOut(tx, taskId) {
    const waiting = await untold(tx.db).where("taskId", "=", taskId).executeTakeFirst();
    if (!waiting) return;
    const { title, threadId, name, endedAt } = waiting;
    const what =
      endedAt === null ? `${quoted(title)} is waiting` : `The changes of ${quoted(title)} can't be listed yet`;
    await tx.attempt("say that a daemon is too old", async () => {
      await changeFolder(tx, taskId, { upgradeTold: 1 });
      await alertOwner(tx, threadId, `${what}. ${howToUpgrade(name)} It then goes on by itself.`);
    });
  },
};
