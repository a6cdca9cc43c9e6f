import { type Kysely, sql } from "kysely";

export async function draftJobs<Schema>(db: Kysely<Schema>): Promise<void> {
  await sql`alter table jobs add column is_draft integer not null default 0`.execute(db);
}
