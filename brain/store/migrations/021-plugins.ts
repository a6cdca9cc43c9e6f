import { type Kysely, sql } from "kysely";

/** Installed plugins, and those that Workers have proposed. */
export async function plugins<Schema>(db: Kysely<Schema>, types: { bytes: string }): Promise<void> {
  await sql`
    create table plugins (
      id text primary key,
      name text not null,
      is_proposed integer not null,
      source text not null,
      commit_id text,
      digest text not null,
      contents text not null,
      archive ${sql.raw(types.bytes)} not null,
      unique (name, is_proposed)
    )`.execute(db);
}
