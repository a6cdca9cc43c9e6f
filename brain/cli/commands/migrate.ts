import { existsSync } from "node:fs";
import { readIfPresent } from "../../../clients/typescript/find-brain.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { markOffline } from "../../machines/machines.ts";
import { requireUnmoved } from "../../server/database.ts";
import { lockHome } from "../../server/home-lock.ts";
import { DEFINITIONS } from "../../settings/definitions.ts";
import { brainFiles } from "../../settings/files.ts";
import { loadSettings, parseSetting } from "../../settings/load.ts";
import { readModelFile, saveInDatabase } from "../../settings/saved-model.ts";
import { moveToPostgres } from "../../store/postgres-backup.ts";
import { save } from "../../store/saved.ts";
import { openStore } from "../../store/store.ts";

export async function migrate({ to }: { to: string }): Promise<void> {
  const url = parseSetting(DEFINITIONS.database_url, to, "--to");
  const { home } = loadSettings();
  const { database: path, token } = brainFiles(home);
  if (!existsSync(path))
    throw new Problem(`There is no brain at ${path}.`, "Run this where the brain runs, with its FARHAND_HOME.");
  lockHome(home, "brain");
  lockHome(home, "watchdog");
  const source = await openStore({ engine: "sqlite", path });
  await requireUnmoved(source.db);
  await source.transact(markOffline);
  try {
    const own = readIfPresent(token);
    if (own) await source.transact((tx) => save(tx, "brain", "token", own));
    const count = await moveToPostgres(path, url).catch((error) => {
      throw error instanceof Problem
        ? error
        : new Problem(`Can't move to that database: ${messageOf(error)}.`, "The brain is still on SQLite.");
    });
    const models = readModelFile(home);
    if (models) {
      const target = await openStore({ engine: "postgres", url });
      await target.transact((tx) => saveInDatabase(tx, models)).finally(target.close);
    }
    await source.transact((tx) => save(tx, "brain", "moved", new Date(tx.now).toISOString()));
    console.log(`Moved ${count} rows. Set FARHAND_DATABASE_URL to that URL, and start the brain.`);
  } finally {
    await source.close();
  }
}
