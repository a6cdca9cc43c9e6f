import { type Kysely, sql } from "kysely";

/** Tasks that wait for others, start from their changes and send each other messages. */
export async function cooperation<Schema>(db: Kysely<Schema>): Promise<void> {
  const statements = [
    `create table task_waits (
      task_id text not null references tasks on delete cascade,
      earlier_id text not null references tasks on delete cascade,
      is_waived integer not null default 0,
      gives_changes integer not null default 0,
      primary key (task_id, earlier_id)
    )`,
    "create index task_waits_by_earlier on task_waits (earlier_id)",
    "alter table tasks add column messages_sent integer not null default 0",
    "alter table folders add column layer text not null default ''",
    "alter table folders add column layers_brought text not null default '[]'",
    "alter table folders add column accepted_with text",
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
