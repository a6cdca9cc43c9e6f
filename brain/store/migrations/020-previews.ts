import { type Kysely, sql } from "kysely";

export async function previews<Schema>(db: Kysely<Schema>, types: { bytes: string }): Promise<void> {
  const statements = [
    `alter table fetches add column port_request ${types.bytes}`,
    "alter table folders add column serves_until bigint",
    "alter table folders add column due_verdict text",
    "create index folders_serving on folders (serves_until) where serves_until is not null",
    `create table preview_passes (
      hash text primary key,
      browser text not null references sign_ins on delete cascade,
      expires_at bigint not null
    )`,
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
