import { existsSync, renameSync, rmSync } from "node:fs";
import { syncFolder } from "../../../common/atomic-write.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { withdrawOpenJobs } from "../../machines/jobs.ts";
import { lockHome } from "../../server/home-lock.ts";
import { brainFiles } from "../../settings/files.ts";
import { loadSettings } from "../../settings/load.ts";
import { copySqlite } from "../../store/sqlite.ts";
import { openStore } from "../../store/store.ts";
import { type Access, accessIn, revokeAgain } from "./restored-access.ts";

const SQLITE_FILES = ["", "-wal", "-shm"];

function sqliteHome(): string {
  const { home, values } = loadSettings();
  if (values.database_url) throw new Problem("Backup and restore work on SQLite only, and this brain uses PostgreSQL.");
  return home;
}

export function backup(file: string): void {
  const { database } = brainFiles(sqliteHome());
  if (!existsSync(database))
    throw new Problem(`There is no brain at ${database}.`, "Run this where the brain runs, with its FARHAND_HOME.");
  if (existsSync(file)) throw new Problem(`${file} exists already.`, "Name a new file.");
  try {
    copySqlite(database, file);
  } catch (error) {
    throw new Problem(`Can't save to ${file}: ${messageOf(error)}.`, "Name a file in a folder with room for it.");
  }
  console.log(
    `Saved to ${file}. It holds the CA's key, any tokens for MCP servers and every conversation, so keep it private.`,
  );
}

/** Prepares a copy beside the database and swaps it in last, so a bad backup changes nothing. */
export async function restore(file: string): Promise<void> {
  const home = sqliteHome();
  lockHome(home, "brain");
  lockHome(home, "watchdog");
  const { database, folder } = brainFiles(home);
  const draft = `${database}.restoring`;
  const discardDraft = () => {
    for (const suffix of SQLITE_FILES) rmSync(draft + suffix, { force: true });
  };
  discardDraft();
  const latest = await accessIn(database, draft);
  discardDraft();
  const { withdrawn, revocations } = await prepare(file, draft, latest).catch((error) => {
    discardDraft();
    throw new Problem(`Can't restore ${file}: ${messageOf(error)}`, "Nothing was changed.");
  });

  const aside = `${database}.before-${new Date().toISOString().replace(/\D/g, "")}`;
  const replaced = SQLITE_FILES.filter((suffix) => existsSync(database + suffix));
  for (const suffix of replaced) renameSync(database + suffix, aside + suffix);
  renameSync(draft, database);
  discardDraft();
  syncFolder(folder);
  console.log(
    `Restored ${file}. Jobs open in it: ${withdrawn}. Those that are running will finish, and the rest are withdrawn.`,
  );
  console.log(revocations);
  if (replaced.length > 0) console.log(`The database that was there is now ${aside}.`);
}

async function prepare(file: string, draft: string, latest: Access | undefined) {
  copySqlite(file, draft);
  const store = await openStore({ engine: "sqlite", path: draft });
  try {
    if (!(await store.db.selectFrom("authority").select("id").executeTakeFirst()))
      throw new Error("it is not a brain's database.");
    return await store.transact(async (tx) => ({
      withdrawn: await withdrawOpenJobs(tx, latest?.neverLinked),
      revocations: await revokeAgain(tx, latest),
    }));
  } finally {
    await store.close();
  }
}
