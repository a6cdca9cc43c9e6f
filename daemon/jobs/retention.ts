import type { Journal } from "./journal.ts";
import { MAX_SPOOL_BYTES } from "./spool.ts";

export interface Retention {
  ageMs: number;
  jobs: number;
  spoolBytes: number;
}

/** Limits for acknowledged jobs. Unacknowledged jobs are always kept. */
const RETENTION: Retention = { ageMs: 7 * 24 * 60 * 60 * 1000, jobs: 5000, spoolBytes: 512 * 1024 * 1024 };

/** Forgets what is past retention, and returns the ids whose spools are no longer wanted. */
export function prune(journal: Journal, now = Date.now(), limits = RETENTION): string[] {
  // Keystroke and resize jobs go at once, or they would push real jobs out of the journal. They don't raise the floor,
  // because the command that they target refuses a repeat.
  const typed = journal.sql("delete from jobs where is_typed and acknowledged_at is not null returning id").all();
  raiseFloor(journal, now, limits);
  const forgotten = journal
    .sql("delete from jobs where acknowledged_at is not null and created_at < ? returning id")
    .all(journal.floor);
  journal
    .sql(
      `delete from approvals where job_id not in (select id from jobs)
       and (host is null or answered_at < ? or answer != 'task')`,
    )
    .run(now - limits.ageMs);
  // Drop output but keep the records, so that a few huge outputs don't raise the floor past jobs still in transit.
  const unspooled = journal
    .sql(
      `update jobs set spooled = 0 where id in (
         select id from (
           select id, sum(min(output_size, ${MAX_SPOOL_BYTES})) over (order by acknowledged_at desc, arrival desc) as bytes
           from jobs where acknowledged_at is not null and spooled
         ) where bytes > ?
       ) returning id`,
    )
    .all(limits.spoolBytes);
  return [...typed, ...forgotten, ...unspooled].map((row) => row.id);
}

/**
 * The floor never passes the creation time of the job that arrived last. Otherwise, pruning one job from a brain whose
 * clock was far ahead would make every later job look old.
 */
function raiseFloor(journal: Journal, now: number, limits: Retention): void {
  const { floor } = journal
    .sql(
      `select min(max(created_at) + 1, (select created_at from jobs order by arrival desc limit 1)) as floor
       from (
         select created_at, acknowledged_at, row_number() over (order by created_at desc) as rank
         from jobs where acknowledged_at is not null
       ) where acknowledged_at < ? or rank > ?`,
    )
    .get(now - limits.ageMs, limits.jobs);
  if (floor !== null) journal.sql("update journal set floor = ? where floor < ?").run(floor, floor);
}
