import { type Kysely, sql } from "kysely";

export async function messageFiles<Schema>(db: Kysely<Schema>): Promise<void> {
  await sql`alter table messages add column files text`.execute(db);
}
