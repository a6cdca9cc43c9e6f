/** Reads the calls that a Worker still waits for: jobs on its machine, calls to remote MCP servers, and programs. */
import { sql } from "kysely";
import type { Job } from "../machines/jobs.ts";
import type { Db } from "../store/store.ts";
import type { Row } from "../store/tables.ts";

export type AwaitedJob = Row<"awaitedJobs"> & Pick<Job, "kind" | "summary"> & { stopping: boolean };

/** For a query on `tasks`: how many jobs, web searches, remote MCP calls and programs the task waits for. */
export const OPEN_CALLS = sql<number>`(select count(*) from awaited_jobs where task_id = tasks.id)
  + (select count(*) from errands where task_id = tasks.id) + (select count(*) from programs where task_id = tasks.id)`;

export function awaited(db: Db) {
  return db.selectFrom("awaitedJobs").innerJoin("jobs", "jobs.id", "jobId").selectAll("awaitedJobs").select("kind");
}

export async function awaitedJobsOf(db: Db, taskId: string): Promise<AwaitedJob[]> {
  const rows = await awaited(db).select(["summary", "cancel", "state"]).where("taskId", "=", taskId).execute();
  return rows.map(({ cancel, state, ...row }) => ({ ...row, stopping: cancel === "stop" || state === "stopped" }));
}

/** The calls that the brain carries out itself: errands (web searches and remote MCP calls) and programs. */
const inBrain = (db: Db) =>
  db.selectFrom(
    db
      .selectFrom("errands")
      .select(["taskId", "replySeq", sql<number>`0`.as("isProgram")])
      .unionAll(db.selectFrom("programs").select(["taskId", "replySeq", sql<number>`1`.as("isProgram")]))
      .as("inBrain"),
  );

/** The tasks that wait for a call which the brain carries out itself, as a subquery. */
export const tasksWithErrands = (db: Db) => inBrain(db).select("taskId");

/**
 * A task's open web searches and remote MCP calls. Its programs are included, as a Worker waits for them in the same
 * way.
 */
export const errandsOf = (db: Db, taskId: string) =>
  inBrain(db).select(["replySeq", "isProgram"]).where("taskId", "=", taskId).execute();
