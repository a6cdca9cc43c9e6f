import { existsSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { syncFolder } from "../../../common/atomic-write.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { endProgramsAfterRestore } from "../../calls/programs/lifetime.ts";
import { withdrawOpenJobs } from "../../machines/jobs.ts";
import { markOffline } from "../../machines/machines.ts";
import { forgetLineage } from "../../replicas/rollback.ts";
import { lockHome } from "../../server/home-lock.ts";
import { brainFiles, databaseOf } from "../../settings/files.ts";
import { loadSettings } from "../../settings/load.ts";
import { copyBackup, removeSqlite, SQLITE_FILES } from "../../store/backup-file.ts";
import { type Location, openStore } from "../../store/store.ts";
import { type Access, accessIn, revokeAgain } from "./restored-access.ts";

/** Prepares a copy of the backup in the brain's folder, and swaps it in last. So a bad backup changes nothing. */
export async function restore(file: string | undefined, { external = false }): Promise<void> {
  if (external === (file !== undefined))
    throw new Problem("Name a backup, or give --external if other tools have put the database back.");
  const settings = loadSettings();
  const location = databaseOf(settings);
  lockHome(settings.home, "brain");
  lockHome(settings.home, "watchdog");
  if (file === undefined) return finishExternal(location);

  const { database, folder } = brainFiles(settings.home);
  const [draft, scratch] = [`${database}.restoring`, `${database}.replaced`];
  const stamp = new Date().toISOString().replace(/\D/g, "");
  const aside = `${location.engine === "sqlite" ? database : join(folder, "postgres")}.before-${stamp}`;
  const refusal = (error: unknown) => new Problem(`Can't restore ${file}: ${messageOf(error)}`, "Nothing was changed.");
  let report = "";
  async function prepare(replaced: string) {
    report = await reconcile({ engine: "sqlite", path: draft }, await accessIn(replaced, scratch));
  }

  try {
    [draft, scratch].forEach(removeSqlite);
    await openBackup(file, draft).catch((error) => Promise.reject(refusal(error)));
    if (location.engine === "sqlite") {
      await prepare(database).catch((error) => Promise.reject(refusal(error)));
      swapIn(draft, database, aside);
    } else {
      const { replacePostgres } = await import("../../store/postgres-backup.ts");
      await replacePostgres(location.url, { source: draft, aside, prepare: () => prepare(aside) }).catch((error) =>
        Promise.reject(error instanceof Problem ? error : refusal(error)),
      );
    }
  } finally {
    [draft, scratch].forEach(removeSqlite);
  }
  console.log(`Restored ${file}. ${report}`);
  if (existsSync(aside)) console.log(`The database that was there is now ${aside}.`);
}

/** Leaves a checked copy at `draft`, migrated to this release's schema. */
async function openBackup(file: string, draft: string): Promise<void> {
  await copyBackup(file, draft);
  const store = await openStore({ engine: "sqlite", path: draft });
  const authority = await store.db.selectFrom("authority").select("id").executeTakeFirst().finally(store.close);
  if (!authority) throw new Error("it is not a brain's database.");
}

/**
 * Withdraws unstarted jobs (rule 10 in docs/protocol.md), and revokes again whatever `latest` shows as revoked. Returns
 * a message for the owner.
 */
async function reconcile(location: Location, latest: Access | undefined): Promise<string> {
  const store = await openStore(location);
  const done = store.transact(async (tx) => {
    await markOffline(tx);
    await forgetLineage(tx);
    await tx.db.deleteFrom("sourceState").where("source", "=", "brain").where("key", "=", "moved").execute();
    const open = await withdrawOpenJobs(tx, latest?.neverLinked);
    await endProgramsAfterRestore(tx);
    const revocations = await revokeAgain(tx, latest);
    return `Jobs open in it: ${open}. Those that are running will finish, and the rest are withdrawn.\n${revocations}`;
  });
  return done.finally(store.close);
}

function swapIn(draft: string, database: string, aside: string): void {
  for (const suffix of SQLITE_FILES) if (existsSync(database + suffix)) renameSync(database + suffix, aside + suffix);
  renameSync(draft, database);
  syncFolder(dirname(database));
}

async function finishExternal(location: Location): Promise<void> {
  if (location.engine === "postgres")
    await (await import("../../store/postgres-backup.ts")).requireIdleBrain(location.url);
  else if (!existsSync(location.path))
    throw new Problem(
      `There is no brain at ${location.path}.`,
      "Run this where the brain runs, with its FARHAND_HOME.",
    );
  console.log(`The database is ready for a brain. ${await reconcile(location, undefined)}`);
}
