import { type Kysely, sql } from "kysely";
import { newId } from "../ids.ts";

const ITEM =
  "shown, kind, thread_id, trust, trigger_id, task_id, fallback, marks, answered, last_chance, warned, overruns";

/** A Router for each audience. The one Router of before keeps its whole log, and becomes the owner's. */
export async function routers<Schema>(db: Kysely<Schema>, types: { serial: string }): Promise<void> {
  const statements = [
    "alter table sessions add column audience text",
    "alter table sessions add column part text",
    "create unique index routers on sessions (audience, part) where audience is not null and ended_at is null",
    "alter table threads add column router text not null default 'router'",
    "create index threads_of_router on threads (router)",
    "alter table notes add column is_shared integer not null default 0",
    `create table new_inbox (
      id ${types.serial} primary key,
      router text not null references sessions,
      seq integer,
      shown text not null,
      kind text not null check (kind in ('message', 'event', 'candidate', 'report', 'offer')),
      thread_id text not null references threads,
      trust text not null check (trust in ('owner', 'outsider')),
      trigger_id text references triggers,
      task_id text references tasks,
      fallback text,
      marks text,
      answered integer not null default 0,
      last_chance integer not null default 0,
      warned integer not null default 0,
      overruns integer not null default 0,
      check ((trigger_id is null) <> (task_id is null))
    )`,
    `insert into new_inbox (router, seq, ${ITEM}) select 'router', seq, ${ITEM} from inbox order by seq`,
    "drop table inbox",
    "alter table new_inbox rename to inbox",
    "create index inbox_of_router on inbox (router, seq)",
  ];
  for (const statement of statements) await sql.raw(statement).execute(db);
  await moveSharedThreads(db);

  const moved = "thread_id in (select id from threads where router != 'router')";
  const { rows: handedOver } = await sql.raw(`select 1 from inbox where ${moved} limit 1`).execute(db);
  // What the old Router had acted on is closed, so that no new Router does it again. Candidates are judged afresh.
  const touched = "trigger_id in (select trigger_id from task_triggers)";
  const closing = [
    `update triggers set outcome = 'held' where id in (select trigger_id from inbox where ${moved} and kind = 'candidate')`,
    `update triggers set outcome = 'replied' where id in (select trigger_id from inbox where ${moved} and answered = 1)`,
    `update triggers set outcome = 'task' where id in (select trigger_id from inbox where ${moved} and ${touched})`,
    `delete from inbox where ${moved} and (kind = 'candidate' or answered = 1 or ${touched})`,
    `update inbox set seq = null, router = (select router from threads where threads.id = thread_id) where ${moved}`,
    // A batch now has one trust. The old Router's open batch keeps the lowest of its items', as it had before.
    `update inbox set trust = 'outsider'
     where seq is not null and exists (select 1 from inbox where seq is not null and trust = 'outsider')`,
  ];
  for (const statement of closing) await sql.raw(statement).execute(db);
  if (handedOver.length > 0) await relieveOldRouter(db);
}

/** The old Router's log still shows the items that have moved, and it must not act on them as well. */
async function relieveOldRouter<Schema>(db: Kysely<Schema>): Promise<void> {
  const text =
    "[Other Routers have taken over the threads that outsiders have a part in. Leave what waits there to them.]";
  const body = JSON.stringify({ kind: "input", source: "notice", text });
  // The brain's start wakes it again if the owner is waiting.
  await sql`update sessions set last_seq = last_seq + 1, woken_seq = read_seq where id = 'router'`.execute(db);
  await sql`
    insert into events (session_id, seq, at, kind, body)
    values ('router', (select last_seq from sessions where id = 'router'), ${Date.now()}, 'input', ${body})`.execute(
    db,
  );
}

async function moveSharedThreads<Schema>(db: Kysely<Schema>): Promise<void> {
  const { rows } = await sql<{ id: string; source: string; style: string }>`
    select id, source, style from threads
    where is_owners = 0 or (style = 'mute' and id in (select thread_id from triggers where trust = 'outsider'))
  `.execute(db);
  const routerOf = new Map<string, string>();
  for (const { id, source, style } of rows) {
    const audience =
      style !== "mute" ? id.replace(/[#/][^#/]*$/, "") : source === "github" ? id.replace(/@.*/, "") : source;
    const router = routerOf.get(audience) ?? newId("router");
    if (!routerOf.has(audience))
      await sql`
        insert into sessions (id, role, state, audience, part, created_at)
        values (${router}, 'router', 'active', ${audience}, '', 0)`.execute(db);
    routerOf.set(audience, router);
    await sql`update threads set router = ${router} where id = ${id}`.execute(db);
  }
}
