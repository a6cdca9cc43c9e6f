/** The brain's upkeep for every task at once, inside a test's own transaction. */
import { followApprovals } from "../../brain/calls/approval-waits.ts";
import { tellOfCues, tellOfEnds, tellOfOverdueJobs } from "../../brain/calls/awaited-jobs.ts";
import { prepareFolder, removeFolder, sealFolder, takeInChore } from "../../brain/folders/tend.ts";
import { advanceTasks as startTasks } from "../../brain/upkeep/advance.ts";
import { followMachine } from "../../brain/upkeep/machine-wait.ts";

/** As in the brain, a duty is carried out only for the tasks that its own queries name. */
async function carryOut(tx, duties) {
  for (const duty of duties) {
    const due = new Set();
    for (const query of duty.due(tx.db, tx.now)) for (const { taskId } of await query.execute()) due.add(taskId);
    for (const taskId of due) await duty.carryOut(tx, taskId);
  }
}

export const tellWorkers = (tx) => carryOut(tx, [tellOfEnds, followApprovals, tellOfCues, tellOfOverdueJobs]);
export const tendFolders = (tx) => carryOut(tx, [takeInChore, prepareFolder, sealFolder, removeFolder]);
export const advanceTasks = (tx, limit) => carryOut(tx, [followMachine]).then(() => startTasks(tx, limit));
