import { type Kysely, sql } from "kysely";

/** What the list of browsers shows, and Web Push. */
export async function phones<Schema>(db: Kysely<Schema>): Promise<void> {
  const statements = [
    "alter table sign_ins add column parent text",
    "alter table sign_ins add column name text",
    "alter table sign_ins add column used_at bigint",
    `create table push_subscriptions (
      browser text primary key references sign_ins on delete cascade,
      endpoint text not null unique,
      p256dh text not null,
      auth text not null,
      rests_until bigint not null default 0,
      failure text
    )`,
    `create table pushes (
      browser text not null references push_subscriptions on delete cascade,
      item text not null,
      version text not null,
      title text not null,
      body text not null,
      view text not null,
      created_at bigint not null,
      attempts integer not null,
      due_at bigint,
      primary key (browser, item)
    )`,
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
}
