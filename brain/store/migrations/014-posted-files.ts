import { type Kysely, sql } from "kysely";

export async function postedFiles<Schema>(db: Kysely<Schema>): Promise<void> {
  await sql`alter table outbox add column file_id text`.execute(db);
}
