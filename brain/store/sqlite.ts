import { closeSync, openSync, realpathSync, rmSync, statSync } from "node:fs";
import { DatabaseSync } from "@photostructure/sqlite";
import { type Dialect, SqliteDialect, SqliteQueryCompiler, type SqliteStatement } from "kysely";
import { Outage } from "./outage.ts";
import { spellingCompiler } from "./spelling.ts";

const BUSY_TIMEOUT_MS = 5000;
/** A guest waits less, because waiting blocks its whole process and a suspended brain may hold the lock for ever. */
const GUEST_BUSY_TIMEOUT_MS = 2000;
const MAX_CACHED_STATEMENTS = 500;

const FILE_LOST =
  "The database's file was moved, deleted or replaced. Put it back, or stop the brain and use `farhand restore`.";

type Value = string | number | null | Uint8Array;

class Sqlite extends SqliteDialect {
  override createQueryCompiler = () => spellingCompiler(SqliteQueryCompiler);
}

const identityOf = (path: string) =>
  [path, `${path}-wal`].map((file) => statSync(file, { bigint: true, throwIfNoEntry: false })?.ino).join();

/** Kysely lends its one SQLite connection to one transaction at a time. */
export function sqliteDialect(path: string, isGuest = false): Dialect {
  // The file holds the CA's key, and SQLite gives its side files the same mode.
  closeSync(openSync(path, isGuest ? "r" : "a", 0o600));
  const database = new DatabaseSync(path, { timeout: isGuest ? GUEST_BUSY_TIMEOUT_MS : BUSY_TIMEOUT_MS });
  database.exec("pragma journal_mode = wal; pragma synchronous = full; pragma foreign_keys = on");
  const statements = new Map<string, SqliteStatement>();
  // The first read makes the write-ahead log.
  database.exec("pragma schema_version");
  const file = realpathSync(path);
  const opened = identityOf(file);

  function prepare(sql: string): SqliteStatement {
    // A deferred transaction that reads and then writes fails instead of waiting, if another process wrote in between.
    const statement = database.prepare(sql === "begin" ? "begin immediate" : sql);
    return {
      reader: statement.columns().length > 0,
      all: (values) => statement.all(...(values as Value[])),
      run: (values) => statement.run(...(values as Value[])),
      iterate: (values) => statement.iterate(...(values as Value[])),
    };
  }

  return new Sqlite({
    database: {
      close() {
        // Prepared statements delay the real close, and with it the checkpoint that completes the main file. So
        // checkpoint now.
        if (!isGuest) database.exec("pragma wal_checkpoint(truncate)");
        database.close();
      },
      prepare(sql) {
        // SQLite would go on writing to a file that was deleted or replaced, and all of that would be lost at a restart.
        if (sql === "begin" && identityOf(file) !== opened) throw new Outage(FILE_LOST);
        // A pragma acts when it is prepared.
        if (sql.startsWith("pragma")) return prepare(sql);
        // On a full disk SQLite rolls back by itself, and the error of a second rollback would hide that cause.
        if (sql === "rollback" && !database.isTransaction) return prepare("select 1");
        if (statements.size >= MAX_CACHED_STATEMENTS) statements.clear();
        const statement = statements.get(sql) ?? prepare(sql);
        statements.set(sql, statement);
        return statement;
      },
    },
  });
}

/** Writes a consistent copy of a database, which may be in use, to a new file. */
export function copySqlite(from: string, to: string): void {
  const database = new DatabaseSync(from, { readOnly: true, timeout: BUSY_TIMEOUT_MS });
  try {
    closeSync(openSync(to, "wx", 0o600));
    try {
      database.prepare("vacuum into ?").run(to);
    } catch (error) {
      // Remove the partial copy, so that nobody mistakes it for a backup.
      rmSync(to);
      throw error;
    }
  } finally {
    database.close();
  }
}
