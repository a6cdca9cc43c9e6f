/** The list of duties, and the one query that finds which of them are due. */
import { type CompiledQuery, sql } from "kysely";
import { followApprovals } from "../calls/approval-waits.ts";
import { sendAttachments } from "../calls/attachments.ts";
import { tellOfCues, tellOfEnds, tellOfOverdueJobs } from "../calls/awaited-jobs.ts";
import { collectableJobs } from "../calls/results/collector.ts";
import { finishMachineRequests } from "../calls/results/machine-mcp.ts";
import { prepareFolder, removeFolder, sealFolder, takeInChore } from "../folders/tend.ts";
import { announceUpgradeWait } from "../folders/upgrade-wait.ts";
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
  announceUpgradeWait,
  prepareFolder,
  sealFolder,
  removeFolder,
  announcePolicyWait,
};

/** Stand in for the real values while the queries are compiled. */
const [NOW, TASK] = [Number.MIN_SAFE_INTEGER, "the task's id"];

export interface Due {
  /** Collecting a job's output waits for its machine, so it is done outside any transaction. */
  duty: keyof typeof DUTIES | "collect";
  taskId: string;
}

/** Building these queries costs far more than running them, so that is done once. */
export function createDutyFinder({ db, now }: Store) {
  const parts = Object.entries({ ...DUTIES, collect: { due: () => [collectableJobs(db)] } }).flatMap(([name, duty]) =>
    duty.due(db, NOW).map((query) => sql`select ${sql.lit(name)} as duty, task_id from ${query} as due`),
  );
  const union = (filter = sql``) =>
    sql.join(
      parts.map((part) => sql`${part} ${filter}`),
      sql` union all `,
    );
  const ofTask = sql<Due>`${union(sql`where task_id = ${TASK}`)}`.compile(db);
  const ofAll = sql<Due & { machineId: string; linkId: string | null }>`
    select duty, task_id, machine_id, link_id from (${union()}) as duties
    join tasks on tasks.id = task_id join machines on machines.id = machine_id order by tasks.created_at`.compile(db);

  async function run<Row>(query: CompiledQuery<Row>, taskId?: string): Promise<Row[]> {
    const parameters = query.parameters.map((value) => (value === NOW ? now() : value === TASK ? taskId : value));
    return (await db.executeQuery<Row>({ ...query, parameters })).rows;
  }
  return { ofTask: (taskId: string) => run(ofTask, taskId), ofAll: () => run(ofAll) };
}

export async function carryOutDuties(tx: Tx, taskId: string, due: ReadonlySet<string>): Promise<void> {
  for (const [name, duty] of Object.entries(DUTIES)) if (due.has(name)) await duty.carryOut(tx, taskId);
}
