import { existsSync } from "node:fs";
import { messageOf, Problem } from "../../../common/problem.ts";
import { databaseOf } from "../../settings/files.ts";
import { loadSettings } from "../../settings/load.ts";
import { writeBackup } from "../../store/backup-file.ts";
import { copySqlite } from "../../store/sqlite.ts";

export async function backup(file: string): Promise<void> {
  const database = databaseOf(loadSettings());
  if (database.engine === "sqlite" && !existsSync(database.path))
    throw new Problem(
      `There is no brain at ${database.path}.`,
      "Run this where the brain runs, with its FARHAND_HOME.",
    );
  if (existsSync(file)) throw new Problem(`${file} exists already.`, "Name a new file.");
  try {
    if (database.engine === "sqlite") await writeBackup(file, (path) => copySqlite(database.path, path));
    else await (await import("../../store/postgres-backup.ts")).backUpPostgres(database.url, file);
  } catch (error) {
    if (error instanceof Problem) throw error;
    const andServer = database.engine === "postgres" ? ", and check FARHAND_DATABASE_URL and the server" : "";
    throw new Problem(
      `Can't save to ${file}: ${messageOf(error)}.`,
      `Name a file in a folder with room for it${andServer}.`,
    );
  }
  console.log(
    `Saved to ${file}. It holds the CA's key, any tokens for MCP servers and every conversation, so keep it private.`,
  );
}
