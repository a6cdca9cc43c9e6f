import { messageOf, Problem } from "../../common/problem.ts";
import { markOffline } from "../machines/machines.ts";
import { databaseOf } from "../settings/files.ts";
import type { Settings } from "../settings/load.ts";
import { readSaved } from "../store/saved.ts";
import { type Db, openStore, type Store } from "../store/store.ts";
import { lockHome } from "./home-lock.ts";

/** Refuses a database that was moved to PostgreSQL. Otherwise two brains would each run the same open jobs. */
export async function requireUnmoved(db: Db): Promise<void> {
  const moved = await readSaved(db, "brain", "moved");
  if (moved)
    throw new Problem(`This brain was moved to PostgreSQL on ${moved.slice(0, 10)}.`, "Set FARHAND_DATABASE_URL.");
}

/**
 * Opens the store. On SQLite it marks all machines offline: this is the only brain, so no link has outlived its last
 * run.
 */
export async function openDatabase(settings: Settings): Promise<Store> {
  const location = databaseOf(settings);
  const isSqlite = location.engine === "sqlite";
  if (isSqlite) lockHome(settings.home, "brain");
  const store = await openStore(location).catch((error) => {
    if (error instanceof Problem) throw error;
    const remedy = isSqlite
      ? "If it is damaged, `farhand restore` puts a backup in its place."
      : "Check FARHAND_DATABASE_URL and the server.";
    throw new Problem(
      `Can't open ${isSqlite ? location.path : "the PostgreSQL database"}: ${messageOf(error)}.`,
      remedy,
    );
  });
  if (isSqlite) await store.transact((tx) => requireUnmoved(tx.db).then(() => markOffline(tx)));
  return store;
}
