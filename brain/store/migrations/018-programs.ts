import { type Kysely, sql } from "kysely";

export async function programs<Schema>(db: Kysely<Schema>): Promise<void> {
  const statements = [
    `create table programs (
      id text primary key,
      task_id text not null references tasks,
      reply_seq integer not null,
      call_index integer not null,
      waits_for text,
      inputs integer not null default 0,
      seen integer not null default 0,
      calls integer not null default 0,
      digest text not null default '',
      wake_at bigint
    )`,
    "create index programs_of_task on programs (task_id)",
    `create table program_inputs (
      program_id text not null references programs on delete cascade,
      position integer not null,
      body text not null,
      primary key (program_id, position)
    )`,
    `create table program_calls (
      task_id text not null references tasks,
      seq integer not null,
      program_id text not null references programs on delete cascade,
      number integer not null,
      primary key (task_id, seq)
    )`,
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
