import { type Kysely, sql } from "kysely";

export async function brokenPolicy<Schema>(db: Kysely<Schema>): Promise<void> {
  await sql`alter table machines add column policy_problem text`.execute(db);
  await sql`alter table tasks add column policy_told integer not null default 0`.execute(db);
}
