import { type Kysely, sql } from "kysely";

export async function inPlace<Schema>(db: Kysely<Schema>): Promise<void> {
  await sql`alter table folders add column in_place text`.execute(db);
}
