import { type Kysely, sql } from "kysely";

/** The projects that each machine has reported. */
export async function projects<Schema>(db: Kysely<Schema>): Promise<void> {
  await sql`
    create table projects (
      machine_id text not null references machines on delete cascade,
      position integer not null,
      workspace text not null,
      folder text not null,
      name text not null,
      primary key (machine_id, position)
    )`.execute(db);
  await sql`create index projects_by_name on projects (name)`.execute(db);
}
