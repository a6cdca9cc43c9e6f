import { randomBytes } from "node:crypto";
import { DatabaseSync, type DatabaseSyncInstance } from "@photostructure/sqlite";
import { JobState } from "../../common/gen/farhand/v1/job_pb.ts";
import { messageOf, Problem } from "../../common/problem.ts";

const BUSY_TIMEOUT_MS = 5000;
const CACHE_KIB = 256;

/**
 * Append only. An older keeper may still be finishing jobs, and an upgrade may be rolled back. So a migration must keep
 * the previous release's statements working. One that breaks older releases must raise `oldest_reader` to lock them
 * out.
 */
const MIGRATIONS = [
  `create table journal (
     id text not null,
     floor integer not null,
     paused integer not null default 0,
     oldest_reader integer not null default 1
   ) strict;
   create table jobs (
     arrival integer primary key,
     id text not null unique,
     created_at integer not null,
     scope text not null,
     summary text not null,
     is_command integer not null,
     state integer not null,
     keeper text check (keeper is not null or state != ${JobState.RUNNING}),
     leader_pid integer,
     leader_birth text,
     stop_reason text,
     exit_code integer,
     reason text not null default '',
     output_size integer not null default 0,
     cued integer not null default 0,
     spooled integer not null default 1,
     acknowledged_at integer check (acknowledged_at is null or state >= ${JobState.EXITED}),
     offer blob check (offer is not null or state >= ${JobState.RUNNING})
   ) strict;
   create index jobs_by_state on jobs (state);
   create table approvals (
     id text primary key,
     job_id text not null,
     scope text not null,
     summary text not null,
     needs text not null,
     host text,
     port integer check ((port is null) = (host is null)),
     path text not null,
     confined integer not null,
     asked_at integer not null,
     answer text check (host is not null or answer not in ('task', 'always')),
     answered_by text check (answered_by != 'brain' or answer != 'always'),
     answered_at integer
   ) strict;
   create index approvals_by_job on approvals (job_id);
   create index approvals_by_answer on approvals (answer, host);
   create table sightings (scope text not null, path text not null, hash text not null, unique (scope, path)) strict;`,
  `create table passkeys (
     code text primary key,
     name text not null,
     credential_id text not null,
     public_key text not null,
     origin text not null,
     rp_id text not null,
     counter integer not null default 0,
     added_at integer not null,
     used_at integer
   ) strict;
   alter table approvals add column nonce text not null default '';
   alter table approvals add column refusal text not null default '';`,
  "alter table jobs add column is_typed integer not null default 0",
];

/** Opens the journal's database, making it or bringing it up to date first. */
export function openJournalFile(path: string): DatabaseSyncInstance {
  let db: DatabaseSyncInstance | undefined;
  try {
    db = new DatabaseSync(path, { timeout: BUSY_TIMEOUT_MS });
    db.exec(`pragma journal_mode = wal; pragma synchronous = full; pragma fullfsync = on`);
    db.exec(`pragma cache_size = -${CACHE_KIB}`);
    migrate(db, path);
    return db;
  } catch (error) {
    db?.close();
    if (error instanceof Problem) throw error;
    throw new Problem(
      `Can't open the journal ${path}: ${messageOf(error)}.`,
      "Check that the disk has room. If the file is damaged, move it away: jobs that were under way are then reported lost.",
    );
  }
}

function migrate(db: DatabaseSyncInstance, path: string): void {
  db.exec("begin immediate");
  const version: number = db.prepare("pragma user_version").get().user_version;
  if (version > 0 && db.prepare("select oldest_reader from journal").get().oldest_reader > MIGRATIONS.length) {
    throw new Problem(`The journal ${path} was written by a newer Farhand.`, "Upgrade farhand-daemon.");
  }
  for (const step of MIGRATIONS.slice(version)) db.exec(step);
  if (version === 0) db.prepare("insert into journal (id, floor) values (?, 0)").run(randomBytes(12).toString("hex"));
  if (version < MIGRATIONS.length) db.exec(`pragma user_version = ${MIGRATIONS.length}`);
  db.exec("commit");
}
