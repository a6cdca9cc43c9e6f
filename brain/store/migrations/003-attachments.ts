import { type Kysely, sql } from "kysely";

/** What a message can bring along, who else waits for a task, and the reply that the Router is writing. */
export async function attachments<Schema>(db: Kysely<Schema>, types: { bytes: string; passing: string }) {
  const statements = `
    create table attachments (
      id text primary key,
      trigger_id text references triggers on delete cascade,
      name text not null,
      size integer not null,
      created_at bigint not null,
      bytes ${types.bytes} not null
    );
    create index attachments_of_trigger on attachments (trigger_id);
    create table task_attachments (
      task_id text not null references tasks on delete cascade,
      attachment_id text not null references attachments on delete cascade,
      name text not null,
      is_due integer not null default 1,
      sent integer not null default 0,
      job_id text,
      failures integer not null default 0,
      path text,
      primary key (task_id, attachment_id)
    );
    create index task_attachments_due on task_attachments (task_id) where is_due = 1;
    create index task_attachments_of_attachment on task_attachments (attachment_id);
    alter table triggers add column folder text;
    alter table triggers add column machine text;
    alter table task_triggers add column awaits_end integer not null default 0;
    create ${types.passing} table partial_replies (thread_id text primary key, text text not null, at bigint not null)`;
  for (const statement of statements.split(";")) await sql.raw(statement).execute(db);
}
