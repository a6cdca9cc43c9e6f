import { type Kysely, sql } from "kysely";

export async function refusals<Schema>(db: Kysely<Schema>): Promise<void> {
  await sql`alter table tasks add column all_refusals integer not null default 0`.execute(db);
}
