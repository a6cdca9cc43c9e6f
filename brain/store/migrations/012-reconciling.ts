import { type Kysely, sql } from "kysely";

/** Lets the tasks of one machine, and those that are to start, be found without reading the others. */
export async function reconciling<Schema>(db: Kysely<Schema>): Promise<void> {
  const statements = [
    // A daemon describes its machine whenever it links, so the first link sets this.
    "alter table machines add column is_paused integer not null default 0",
    "create index tasks_of_machine on tasks (machine_id) where ended_at is null",
    "create index tasks_unstarted on tasks (is_ahead, created_at) where ended_at is null and started_at is null",
    "create index approvals_of_job on approvals (job_id) where settled_at is null",
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
