import { type Kysely, sql } from "kysely";

/** SQLite can't change a constraint, so the table of folders is made anew. */
export async function folderProgram<Schema>(db: Kysely<Schema>): Promise<void> {
  const kept = `task_id, place, asked, outsiders, state, kind, path, top, origin, notice, notice_seq, chore, job_id, changes,
    in_checkout, pushed, reverted, review, outcome, remove_at`;
  const statements = `
    alter table machines add column needs_upgrade integer not null default 0;
    create table new_folders (
      task_id text primary key references tasks,
      place text not null check (place in ('own', 'in_place', 'scratch')),
      asked text not null,
      outsiders integer not null,
      state text not null default 'unprepared' check (state in ('unprepared', 'waiting', 'ready', 'sealed', 'removed')),
      kind text check (kind in ('clone', 'in_place', 'plain', 'scratch')),
      path text not null default '',
      top text not null default '',
      origin text not null default '',
      clone text,
      notice text,
      notice_seq integer,
      chore text check (chore in ('prepare', 'setup', 'seal', 'apply', 'undo', 'remove')),
      job_id text,
      retries integer not null default 0,
      retry_at bigint not null default 0,
      land_order text,
      landings integer not null default 0,
      upgrade_told integer not null default 0,
      changes text,
      in_checkout integer not null default 0,
      pushed integer not null default 0,
      reverted text not null default '',
      review text check (review in ('pending', 'accepted', 'discarded')),
      outcome text,
      conflicts integer not null default 0,
      remove_at bigint,
      check ((chore is null) = (job_id is null)),
      check (outsiders = 0 or place <> 'in_place')
    );
    insert into new_folders (${kept}) select ${kept} from folders;
    drop table folders;
    alter table new_folders rename to folders;
    create index folders_by_state on folders (state, remove_at);
    create index folders_with_chores on folders (job_id) where job_id is not null;
    create index folders_by_review on folders (review)`;
  for (const statement of statements.split(";")) await sql.raw(statement).execute(db);
}
