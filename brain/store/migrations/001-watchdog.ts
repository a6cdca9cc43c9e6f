/** The Watchdog's part of the first migration. */
export const WATCHDOG_SCHEMA = `
  create table hints (hint text primary key);
  create table incidents (
    id text primary key,
    key text not null,
    kind text not null,
    state text not null check (state in ('open', 'escalated', 'closed')),
    text text not null,
    session_id text,
    repairs text not null,
    measure bigint not null,
    is_alert_due integer not null,
    opened_at bigint not null,
    closed_at bigint,
    check ((closed_at is not null) = (state = 'closed'))
  );
  create unique index incidents_open on incidents (key) where closed_at is null;
  create index incidents_by_key on incidents (key, closed_at);
  create table judgements (
    task_id text primary key references tasks on delete cascade,
    shown_at bigint not null,
    shown_steps integer not null,
    is_pending integer not null,
    judged_steps integer,
    verdict text check (verdict in ('progressing', 'stuck', 'off_course')),
    evidence text
  );
  create table questions (id text primary key, text text not null, seq integer not null, answer text, asked_at bigint not null);
  create table tunables (target text primary key, base text not null, text text not null);
  create table proposals (
    id text primary key,
    target text not null,
    "before" text not null,
    "after" text not null,
    why text not null,
    state text not null check (state in ('open', 'applied', 'rejected', 'rolled_back')),
    version integer,
    created_at bigint not null,
    decided_at bigint,
    unique (target, version)
  )`;
