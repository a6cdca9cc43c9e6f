import { type Kysely, sql } from "kysely";

export async function tokenScopes<Schema>(db: Kysely<Schema>): Promise<void> {
  const statements = [
    "alter table tokens add column scope text not null default 'full' check (scope in ('full', 'read', 'outsider'))",
    "alter table attachments add column uploader text not null default ''",
    // SQLite can't change a column's check, so the column is replaced.
    "drop index threads_of_owner",
    "alter table threads rename column style to old_style",
    `alter table threads add column style text not null default 'mute'
      check (style in ('direct', 'chat', 'letter', 'mute', 'token'))`,
    "update threads set style = old_style",
    "alter table threads drop column old_style",
    "create index threads_of_owner on threads (style, is_owners, is_lobby, heard_at)",
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
