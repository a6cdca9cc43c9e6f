/** Backs up a PostgreSQL database to a SQLite file, and fills one from such a file. */
import { rmSync } from "node:fs";
import { messageOf, Problem } from "../../common/problem.ts";
import { writeBackup } from "./backup-file.ts";
import { copyToPostgres, copyToSqlite, SECRET_SETTINGS } from "./move.ts";
import type { Connection } from "./postgres-connections.ts";
import { beginAlone, migrateOn, requireNoOthers, schemaVersion, withConnection } from "./postgres-maintenance.ts";

/** Copies one snapshot of the database. Its locks block migrations, but not the replicas' other work. */
export function backUpPostgres(url: string, file: string): Promise<void> {
  return withConnection(url, async (connection) => {
    await requireBrain(connection);
    await connection.query("begin isolation level repeatable read read only");
    await writeBackup(file, async (path) => {
      const version = await schemaVersion(connection);
      await copyToSqlite(connection, path);
      await connection.query("commit");
      // A table that a migration recreated meanwhile would have looked empty in the snapshot.
      if ((await schemaVersion(connection)) !== version)
        throw new Problem("The database was upgraded during the backup.", "Run it again.");
    });
  });
}

interface Replacement {
  /** The SQLite file to fill the database from. */
  source: string;
  /** Where a backup of what the database holds now is written, if it has ever been used. */
  aside: string;
  /** Runs once that backup is written, and may still change `source`. */
  prepare(): Promise<void>;
}

/** Replaces the database's contents in one transaction. The owner's token and the choice of models are kept. */
export function replacePostgres(url: string, { source, aside, prepare }: Replacement): Promise<void> {
  return withConnection(url, async (connection) => {
    try {
      await beginAlone(connection);
      if ((await schemaVersion(connection)) > 0) await setAside(connection, aside);
      await prepare();
      await migrateOn(connection);
      const { rows: kept } = await connection.query(`select key, value, at from source_state where ${SECRET_SETTINGS}`);
      await copyToPostgres(source, connection);
      await connection.query(`delete from source_state where ${SECRET_SETTINGS}`);
      for (const { key, value, at } of kept)
        await connection.query("insert into source_state (source, key, value, at) values ('brain', $1, $2, $3)", [
          key,
          value,
          at,
        ]);
      await emptyStepQueue(connection);
    } catch (error) {
      rmSync(aside, { force: true });
      throw error;
    }
    await connection.query("commit").catch((error) => {
      throw new Problem(
        `The database didn't confirm the restore: ${messageOf(error)}.`,
        `It holds either the whole backup or all that it held before. Keep ${aside}, if that exists, and restore again.`,
      );
    });
  });
}

function setAside(connection: Connection, aside: string): Promise<void> {
  return writeBackup(aside, (path) => copyToSqlite(connection, path)).catch((error) => {
    throw new Problem(
      `Can't keep a copy of what the database holds now, at ${aside}: ${messageOf(error)}`,
      "Nothing was changed. If the database is damaged or from a newer release, restore into an empty one.",
    );
  });
}

/** DBOS's tables hold only steps that are due, and the replicas queue those again from our own rows. */
async function emptyStepQueue(connection: Connection): Promise<void> {
  const { rows } = await connection.query("select to_regclass('dbos.workflow_status') as queue");
  if (rows[0].queue) await connection.query("delete from dbos.workflow_status");
}

/** Copies a SQLite file, in one transaction, into a database that holds no brain. Returns the number of rows. */
export function moveToPostgres(source: string, url: string): Promise<number> {
  return withConnection(url, async (connection) => {
    await beginAlone(connection);
    await migrateOn(connection);
    if (await holdsBrain(connection))
      throw new Problem("That database holds a brain already.", "Name an empty one. Nothing was changed.");
    const count = await copyToPostgres(source, connection);
    await connection.query("commit");
    return count;
  });
}

export const requireIdleBrain = (url: string) =>
  withConnection(url, (connection) => requireNoOthers(connection).then(() => requireBrain(connection)));

async function requireBrain(connection: Connection): Promise<void> {
  if ((await schemaVersion(connection)) === 0 || !(await holdsBrain(connection)))
    throw new Problem("That database holds no brain.", "Check FARHAND_DATABASE_URL.");
}

const holdsBrain = async (connection: Connection) => (await connection.query("select from authority")).rowCount === 1;
