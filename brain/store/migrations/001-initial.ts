import { type Kysely, sql } from "kysely";
import { WATCHDOG_SCHEMA } from "./001-watchdog.ts";

/** Plain SQL, so that what a migration did can't change with the code around it. */
export async function initial<Schema>(
  db: Kysely<Schema>,
  types: { bytes: string; serial: string; passing: string },
): Promise<void> {
  const statements = `
    create table counters (name text primary key, value bigint not null);
    insert into counters values ('feed', 0);
    create table feed (cursor bigint primary key, at bigint not null, body text not null);
    create table idempotency_keys (
      key text primary key, request_hash text not null, answer text not null, created_at bigint not null
    );

    create table replicas (
      arrival ${types.serial} primary key,
      id text not null,
      process text not null,
      has_model integer not null,
      pid integer not null,
      seen_at timestamptz not null
    );
    create ${types.passing} table fetches (
      id text primary key,
      link_id text not null,
      job_id text not null,
      start bigint not null,
      waits integer not null,
      is_taken integer not null default 0,
      asked_at bigint not null,
      chunk ${types.bytes}
    );

    create table authority (id integer primary key check (id = 1), key_pem text not null, certificate_pem text not null);
    create table tokens (name text primary key, hash text not null unique, created_at bigint not null, used_at bigint);
    create table sign_ins (
      hash text primary key,
      kind text not null check (kind in ('link', 'cookie')),
      token text references tokens on delete cascade,
      expires_at bigint not null
    );
    create table invites (secret_hash text primary key, expires_at bigint not null, used_at bigint);
    create table machines (
      id text primary key,
      name text not null,
      paired_at bigint not null,
      revoked_at bigint,
      link_id text,
      presence_at bigint not null,
      journal_id text,
      release text,
      info text not null default '{}',
      check (revoked_at is null or link_id is null)
    );
    create unique index machines_name on machines (name) where revoked_at is null;

    create table jobs (
      id text primary key,
      machine_id text not null references machines,
      scope text not null,
      kind text not null,
      is_chore integer not null default 0,
      summary text not null,
      state text not null check (state in
        ('queued', 'awaiting_approval', 'running', 'exited', 'stopped', 'denied', 'failed', 'expired', 'lost')),
      created_at bigint not null,
      waits_for text references jobs,
      offered_at bigint,
      journal_id text,
      cancel text check (cancel in ('stop', 'expire')),
      sent_on text,
      started_at bigint,
      ended_at bigint,
      exit_code integer,
      reason text,
      output_size bigint not null default 0,
      output_at bigint,
      cued integer not null default 0,
      spec ${types.bytes},
      output_head ${types.bytes},
      output_tail ${types.bytes},
      check ((ended_at is null) = (state in ('queued', 'awaiting_approval', 'running'))),
      check (offered_at is not null or (started_at is null and cancel is null))
    );
    create index jobs_open on jobs (machine_id) where ended_at is null;
    create index jobs_held on jobs (waits_for) where waits_for is not null;
    create index jobs_of_machine on jobs (machine_id, created_at);
    create index jobs_of_scope on jobs (scope, created_at);
    create index jobs_by_age on jobs (created_at, id);
    create table approvals (
      id text primary key,
      machine_id text not null references machines,
      job_id text not null,
      kind text not null check (kind in ('job', 'host')),
      needs text not null,
      path text not null,
      relayable integer not null,
      asked_at bigint not null,
      decision text check (decision in ('approve', 'approve_for_task', 'deny')),
      sent_on text,
      announced integer not null default 0,
      settled_at bigint,
      check (decision is null or relayable = 1)
    );
    create index approvals_open on approvals (machine_id) where settled_at is null;

    create table sessions (
      id text primary key,
      role text not null,
      state text not null check (state in ('active', 'paused', 'ended')),
      last_seq integer not null default 0,
      read_seq integer not null default 0,
      woken_seq integer not null default 0,
      steps integer not null default 0,
      failures integer not null default 0,
      strikes integer not null default 0,
      drift integer not null default 0,
      trouble text,
      retry_at bigint not null default 0,
      window_after integer not null default 0,
      pruned_seq integer not null default 0,
      context_cap integer,
      tainted integer not null default 0,
      model text,
      fork_of text,
      fork_step integer,
      created_at bigint not null,
      ended_at bigint,
      check (read_seq <= last_seq and woken_seq <= last_seq),
      check (pruned_seq <= window_after and window_after <= last_seq),
      check ((ended_at is not null) = (state = 'ended'))
    );
    create index sessions_woken on sessions (state, retry_at) where woken_seq > read_seq;
    create index sessions_by_age on sessions (created_at, id);
    insert into sessions (id, role, state, created_at) values ('router', 'router', 'active', 0);
    create table events (
      session_id text not null references sessions,
      seq integer not null,
      at bigint not null,
      kind text not null,
      body text not null,
      primary key (session_id, seq)
    );
    create index events_compactions on events (session_id, seq) where kind = 'compaction';

    create table calls (
      id ${types.serial} primary key,
      at bigint not null,
      session_id text not null,
      role text not null,
      purpose text not null,
      model text not null,
      outcome text not null,
      input bigint not null,
      cached bigint not null,
      output bigint not null,
      estimated integer not null,
      cost bigint
    );
    create index calls_of_session on calls (session_id, id);
    create table spend (
      day text not null,
      session_id text not null,
      role text not null,
      model text not null,
      calls bigint not null,
      input bigint not null,
      cached bigint not null,
      output bigint not null,
      cost bigint not null,
      unpriced bigint not null,
      primary key (day, session_id, role, model)
    );
    create index spend_of_session on spend (session_id);
    create table renewals (scope text primary key, at bigint not null, cost bigint not null, unpriced bigint not null);
    create table troubles (
      key text primary key,
      since bigint not null,
      state text not null check (state in ('untold', 'told', 'over')),
      told_at bigint not null default 0
    );
    create table notes (
      id text primary key,
      text text not null,
      author text not null check (author in ('owner', 'router')),
      state text not null check (state in ('active', 'proposed')),
      created_at bigint not null
    );

    create table threads (
      id text primary key,
      source text not null,
      style text not null check (style in ('direct', 'chat', 'letter', 'mute')),
      is_owners integer not null,
      is_lobby integer not null,
      address text,
      heard_at bigint not null,
      last_position integer not null default 0
    );
    insert into threads (id, source, style, is_owners, is_lobby, heard_at) values ('main', 'api', 'direct', 1, 1, 0);
    create index threads_of_owner on threads (style, is_owners, is_lobby, heard_at);
    create table messages (
      thread_id text not null references threads,
      position integer not null,
      author text not null check (author in ('user', 'agent')),
      text text not null,
      at bigint not null,
      primary key (thread_id, position)
    );
    create table triggers (
      id text primary key,
      source text not null,
      source_id text not null,
      thread_id text not null,
      kind text not null check (kind in ('message', 'event')),
      sender text not null,
      trust text not null check (trust in ('owner', 'outsider')),
      facts text not null,
      is_addressed integer not null,
      route text not null check (route in ('router', 'workers', 'candidate', 'ignored')),
      outcome text not null check (outcome in ('ignored', 'held', 'waiting', 'passed', 'task', 'replied', 'dropped')),
      why text not null,
      received_at bigint not null,
      text text not null,
      unique (source, source_id),
      check ((route = 'ignored') = (outcome = 'ignored'))
    );
    create index triggers_by_age on triggers (received_at, id);
    create index triggers_by_outcome on triggers (outcome, received_at);
    create index triggers_of_thread on triggers (thread_id, route, received_at);
    create table source_state (
      source text not null, key text not null, value text not null, at bigint not null, primary key (source, key)
    );
    create table timers (
      id text primary key,
      due_at bigint not null,
      thread_id text not null references threads,
      trust text not null check (trust in ('owner', 'outsider')),
      text text not null
    );
    create table outbox (
      id ${types.serial} primary key,
      key text not null unique,
      is_file integer not null default 0,
      thread_id text not null references threads,
      text text not null,
      created_at bigint not null,
      attempts integer not null default 0,
      due_at bigint not null,
      state text not null default 'waiting' check (state in ('waiting', 'delivered', 'abandoned'))
    );
    create index outbox_waiting on outbox (state, thread_id, id);

    create table tasks (
      id text primary key references sessions,
      title text not null,
      brief text not null,
      machine_id text not null references machines,
      folder text not null,
      preset text not null,
      thread_id text not null references threads,
      trust text not null check (trust in ('owner', 'outsider')),
      is_ahead integer not null,
      owes_word integer not null default 1,
      state text not null check (state in
        ('queued', 'working', 'waiting_machine', 'waiting_user', 'paused', 'done', 'failed', 'cancelled')),
      note text,
      plan text,
      steps integer not null default 0,
      wait_announced integer not null default 0,
      awaits_approval integer not null default 0,
      refusals integer not null default 0,
      refused_seq integer,
      created_at bigint not null,
      started_at bigint,
      ended_at bigint,
      check ((ended_at is not null) = (state in ('done', 'failed', 'cancelled')))
    );
    create index tasks_open on tasks (created_at) where ended_at is null;
    create index tasks_by_age on tasks (created_at, id);
    create table subscriptions (
      thread_id text not null, task_id text not null references tasks, awaited_until bigint, primary key (thread_id, task_id)
    );
    create index subscriptions_of_task on subscriptions (task_id);
    create index subscriptions_awaited on subscriptions (awaited_until) where awaited_until is not null;
    create table folders (
      task_id text primary key references tasks,
      place text not null check (place in ('own', 'in_place', 'scratch')),
      asked text not null,
      outsiders integer not null,
      state text not null default 'unprepared' check (state in ('unprepared', 'waiting', 'ready', 'sealed', 'removed')),
      kind text check (kind in ('clone', 'in_place', 'plain', 'scratch')),
      path text not null default '',
      top text not null default '',
      origin text not null default '',
      notice text,
      notice_seq integer,
      chore text check (chore in ('prepare', 'seal', 'apply', 'undo', 'remove')),
      job_id text,
      changes text,
      in_checkout integer not null default 0,
      pushed integer not null default 0,
      reverted text not null default '',
      review text check (review in ('pending', 'accepted', 'discarded')),
      outcome text,
      remove_at bigint,
      check ((chore is null) = (job_id is null)),
      check (outsiders = 0 or place <> 'in_place')
    );
    create index folders_by_state on folders (state, remove_at);
    create index folders_with_chores on folders (job_id) where job_id is not null;
    create index folders_by_review on folders (review);
    create table files (
      id text primary key,
      task_id text not null references tasks,
      name text,
      size integer not null,
      created_at bigint not null,
      bytes ${types.bytes} not null
    );
    create index files_of_task on files (task_id);
    create table errands (
      id text primary key,
      task_id text not null references tasks,
      reply_seq integer not null,
      call_index integer not null,
      server text not null,
      request text not null,
      begun integer not null default 0,
      created_at bigint not null
    );
    create table instructions (
      task_id text not null references tasks, seq integer not null, text text not null, primary key (task_id, seq)
    );
    create table task_triggers (
      trigger_id text not null references triggers,
      task_id text not null references tasks,
      primary key (trigger_id, task_id)
    );
    create index task_triggers_of_task on task_triggers (task_id);
    create table awaited_jobs (
      job_id text primary key references jobs,
      task_id text not null references tasks,
      reply_seq integer not null,
      call_index integer not null,
      background integer not null,
      awaits_cue integer not null default 0,
      reader text,
      overdue_after_ms bigint,
      expected_ms bigint
    );
    create index awaited_jobs_of_task on awaited_jobs (task_id);
    create table inbox (
      seq integer primary key,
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
    );
    ${WATCHDOG_SCHEMA}`;
  for (const statement of statements.split(";")) await sql.raw(statement).execute(db);
}
