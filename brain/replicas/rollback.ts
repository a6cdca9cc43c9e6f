/**
 * Notices a PostgreSQL database that may have gone back in time without `farhand restore`, and withdraws its open jobs
 * (rule 10 in docs/protocol.md). A restored copy of the server's disk looks just like a crash, and so goes unnoticed.
 */
import { sql } from "kysely";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { endProgramsAfterRestore } from "../calls/programs/lifetime.ts";
import { withdrawOpenJobs } from "../machines/jobs.ts";
import { isOutage } from "../store/outage.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Store, Tx } from "../store/store.ts";
import { announce } from "../threads/notices.ts";
import { MAIN_THREAD } from "../threads/threads.ts";

const SOURCE = "lineage";

/** A loaded dump has new tables, or is on another server. A promoted standby or a point-in-time recovery has a new timeline. */
const MARKS = {
  table: sql<{ mark: string }>`select 'migrations'::regclass::oid::text as mark`,
  server: sql<{ mark: string }>`select system_identifier::text as mark from pg_control_system()`,
  timeline: sql<{ mark: string }>`select left(pg_walfile_name(pg_current_wal_lsn()), 8) as mark`,
};

/** Call this whenever a replica joins, before it accepts a machine's link. */
export async function noticeRollback(store: Store): Promise<void> {
  const changed = new Map<string, string>();
  for (const [name, query] of Object.entries(MARKS)) {
    const mark = await query.execute(store.db).then(
      ({ rows }) => rows[0]?.mark,
      (error) => {
        if (isOutage(error)) throw error;
        log.warn(`PostgreSQL doesn't tell its ${name}, so a restore or failover by its host may go unnoticed`, {
          cause: messageOf(error),
        });
      },
    );
    if (mark && mark !== (await readSaved(store.db, SOURCE, name))) changed.set(name, mark);
  }
  if (changed.size === 0) return;
  await store.transact(async (tx) => {
    let isRollback = false;
    for (const [name, mark] of changed) {
      // Read the mark again, because another replica may have saved it meanwhile.
      isRollback ||= ((await readSaved(tx.db, SOURCE, name)) ?? mark) !== mark;
      await save(tx, SOURCE, name, mark);
    }
    if (!isRollback) return;
    const text =
      "The database was restored, moved or failed over, so it may lack its latest changes. " +
      `Jobs open in it: ${await withdrawOpenJobs(tx)}. Those that are running will finish, and the rest are withdrawn. ` +
      "If you revoked a machine or token lately, check `farhand machines` and `farhand token list`.";
    await endProgramsAfterRestore(tx);
    log.warn(text);
    await announce(tx, MAIN_THREAD, text);
  });
}

/** Forgets the saved marks. A restore calls this, because it applies rule 10 itself. */
export async function forgetLineage(tx: Tx): Promise<void> {
  await tx.db.deleteFrom("sourceState").where("source", "=", SOURCE).execute();
}
