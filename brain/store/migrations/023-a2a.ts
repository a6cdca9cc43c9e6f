import { type Kysely, sql } from "kysely";

/** Tasks that other agents give this one, and those that it gives them. They are pruned with their threads. */
export async function a2a<Schema>(db: Kysely<Schema>, types: { serial: string }): Promise<void> {
  const statements = [
    `create table served_tasks (
      id text primary key,
      caller text not null,
      context_id text not null,
      thread_id text not null references threads on delete cascade,
      after_position integer not null,
      last_position integer,
      state text not null,
      note text not null,
      created_at bigint not null,
      updated_at bigint not null
    )`,
    "create index served_tasks_of_caller on served_tasks (caller, updated_at)",
    "create index served_tasks_of_thread on served_tasks (thread_id)",
    `create table remote_tasks (
      id text primary key,
      agent text not null,
      title text not null,
      thread_id text not null references threads on delete cascade,
      state text not null check (state in ('working', 'waiting_user', 'cancelling', 'ended')),
      outcome text check (outcome in ('failed', 'cancelled')),
      their_task_id text,
      their_context_id text,
      told text not null default '',
      asked_at bigint not null,
      due_at bigint not null,
      failing_since bigint,
      warned integer not null default 0
    )`,
    "create index remote_tasks_open on remote_tasks (due_at) where state != 'ended'",
    `create table remote_messages (
      id ${types.serial} primary key,
      task_id text not null references remote_tasks on delete cascade,
      message_id text not null,
      text text not null,
      begun integer not null default 0
    )`,
    `create table remote_task_triggers (
      trigger_id text not null references triggers on delete cascade,
      task_id text not null references remote_tasks on delete cascade,
      is_answer integer not null,
      primary key (trigger_id, task_id)
    )`,
    "create index remote_task_triggers_of_task on remote_task_triggers (task_id)",
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
