import { type Kysely, sql } from "kysely";

/** The reply that a Worker is writing, while someone watches. */
export async function partialSteps<Schema>(db: Kysely<Schema>, types: { passing: string }): Promise<void> {
  const table = "partial_steps (task_id text primary key, step text not null, at bigint not null)";
  await sql.raw(`create ${types.passing} table ${table}`).execute(db);
}
