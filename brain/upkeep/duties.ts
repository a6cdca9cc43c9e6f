/** The list of duties, and the one query that finds which of them are due. */
import { sql } from "kysely";
import { runs } from "../calls/agents/run.ts";
import { followApprovals } from "../calls/approval-waits.ts";
import { sendAttachments } from "../calls/attachments.ts";
import { tellOfCues, tellOfEnds, tellOfOverdueJobs } from "../calls/awaited-jobs.ts";
import { collectableJobs } from "../calls/results/collector.ts";
import { finishMachineRequests } from "../calls/results/machine-mcp.ts";
import {
  afterServers,
  prepareFolder,
  removeFolder,
  sealFolder,
  stopServersInTime,
  takeInChore,
} from "../folders/tend.ts";
import { announceUpgradeWait } from "../folders/upgrade-wait.ts";
import { blank, compileOnce } from "../store/compiled.ts";
import type { Store, Tx } from "../store/store.ts";
import { followMachine } from "./machine-wait.ts";
import { announcePolicyWait } from "./policy-wait.ts";

/** In the order in which a task's are carried out. */
const DUTIES = {
  followMachine,
  finishMachineRequests,
  tellOfEnds,
  followApprovals,
  tellOfCues,
  tellOfOverdueJobs,
  sendAttachments,
  takeInChore,
  stopServersInTime,
  afterServers,
  announceUpgradeWait,
  prepareFolder,
  sealFolder,
  removeFolder,
  announcePolicyWait,
};

export interface Due {
  /** Collecting a job's output and following an agent wait for the machine, so they are done outside any transaction. */
  duty: keyof typeof DUTIES | "collect" | "follow";
  taskId: string;
}

/** Building and planning these queries costs far more than running them, so both are done once. */
export function createDutyFinder({ db, now }: Pick<Store, "db" | "now">) {
  const outside = { collect: { due: () => [collectableJobs(db)] }, follow: { due: () => [runs(db)] } };
  const parts = Object.entries({ ...DUTIES, ...outside }).flatMap(([name, duty]) =>
    duty.due(db, blank("now")).map((query) => sql`select ${sql.lit(name)} as duty, task_id from ${query} as due`),
  );
  const union = (filter = sql``) =>
    sql.join(
      parts.map((part) => sql`${part} ${filter}`),
      sql` union all `,
    );
  const ofTask = compileOnce(db, sql<Due>`${union(sql`where task_id = ${blank("taskId")}`)}`);
  const ofAll = compileOnce(
    db,
    sql<Due & { machineId: string; linkId: string | null; createdAt: number }>`
      select duty, task_id, machine_id, link_id, created_at from (${union()}) as duties
      join tasks on tasks.id = task_id join machines on machines.id = machine_id`,
  );
  return {
    ofTask: (taskId: string) => ofTask({ now: now(), taskId }),
    /**
     * Oldest task first. The sort is done here, because with an ORDER BY SQLite would scan every task there has been.
     */
    ofAll: async () => (await ofAll({ now: now() })).sort((one, other) => one.createdAt - other.createdAt),
  };
}

export async function carryOutDuties(tx: Tx, taskId: string, due: ReadonlySet<string>): Promise<void> {
  for (const [name, duty] of Object.entries(DUTIES)) if (due.has(name)) await duty.carryOut(tx, taskId);
}
