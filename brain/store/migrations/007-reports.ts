import { type Kysely, sql } from "kysely";

export async function reports<Schema>(db: Kysely<Schema>): Promise<void> {
  const statements = [
    "alter table tasks add column router_follows integer not null default 1",
    "alter table tasks add column held_report text",
    // SQLite can't change a check, so the table is made again to let a Worker be a note's author.
    `create table new_notes (
      id text primary key,
      text text not null,
      author text not null check (author in ('owner', 'router', 'worker')),
      state text not null check (state in ('active', 'proposed')),
      created_at bigint not null
    )`,
    "insert into new_notes select id, text, author, state, created_at from notes",
    "drop table notes",
    "alter table new_notes rename to notes",
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
