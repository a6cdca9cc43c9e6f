/** Copies a whole brain between a SQLite file and PostgreSQL. Only a few rows are in memory at a time. */
import { DatabaseSync } from "@photostructure/sqlite";
import { Kysely } from "kysely";
import pg from "pg";
import { removeSqlite } from "./backup-file.ts";
import { migrate } from "./migrate.ts";
import type { Connection } from "./postgres-connections.ts";
import { schemaVersion } from "./postgres-maintenance.ts";
import { camelCaseRows } from "./spelling.ts";
import { copySqlite, sqliteDialect } from "./sqlite.ts";

type Value = string | number | null | Uint8Array;

/** An insert is sent once it reaches either limit. */
const BATCH = { values: 10_000, bytes: 4 * 1024 * 1024 };
/** Tables that aren't copied, because their rows matter only to running processes. */
const TRANSIENT = ["replicas", "hints", "fetches", "partial_replies", "partial_steps"];
/** The rows of `source_state` with the owner's token and the models' keys. On SQLite those are files, which no backup holds. */
export const SECRET_SETTINGS = "source = 'brain' and key in ('token', 'models')";

const quoted = (names: string[]) => names.map(pg.escapeIdentifier).join(", ");

function tablesOf(file: InstanceType<typeof DatabaseSync>): { name: string; columns: string[] }[] {
  const names = (query: string, ...values: string[]): string[] =>
    file
      .prepare(query)
      .all(...values)
      .map(({ name }) => name);
  return names("select name from sqlite_schema where type = 'table' and name not glob 'sqlite_*'")
    .filter((name) => name !== "migrations")
    .map((name) => ({ name, columns: names("select name from pragma_table_info(?)", name) }));
}

/**
 * Creates an empty database with the schema. It is copied from a template, because the store's driver leaves side files
 * and a copy has none.
 */
async function createSqlite(path: string, version: number): Promise<void> {
  const template = `${path}.schema`;
  try {
    const db = new Kysely({ dialect: sqliteDialect(template), plugins: [camelCaseRows] });
    await migrate(db, "sqlite", version).finally(() => db.destroy());
    copySqlite(template, path);
  } finally {
    removeSqlite(template);
  }
}

/** Writes a new file at the database's own schema version. Call it in a transaction in which no row can change. */
export async function copyToSqlite(from: Connection, path: string): Promise<void> {
  await createSqlite(path, await schemaVersion(from));
  const file = new DatabaseSync(path);
  try {
    // The caller discards a file that isn't finished, so it needs no journal.
    file.exec("pragma journal_mode = off; pragma synchronous = off; pragma foreign_keys = off; begin");
    for (const { name, columns } of tablesOf(file).filter(({ name }) => !TRANSIENT.includes(name))) {
      const table = quoted([name]);
      // Migrations put rows in some tables.
      file.exec(`delete from ${table}`);
      const insert = file.prepare(`insert into ${table} (${quoted(columns)}) values (${columns.map(() => "?")})`);
      const filter = name === "source_state" ? `where not (${SECRET_SETTINGS})` : "";
      await eachRow(from, `select ${quoted(columns)} from ${table} ${filter}`, (row) => insert.run(...row));
    }
    file.exec("commit");
  } finally {
    file.close();
  }
}

/** Streams a query's rows. `take` is synchronous, so the server sends no faster than the rows are consumed. */
function eachRow(connection: Connection, text: string, take: (row: Value[]) => void): Promise<unknown> {
  const config: pg.QueryArrayConfig = { text, rowMode: "array" };
  return new Promise((resolve, reject) => {
    const query = new pg.Query<Value[]>(config).on("end", resolve).on("error", reject);
    query.on("row", (row) => {
      try {
        take(row);
      } catch (error) {
        reject(error);
        connection.connection.stream.destroy();
      }
    });
    connection.query(query);
  });
}

/**
 * Keeps statements alive while they are iterated. An iterator doesn't, and the process crashes if its statement is
 * garbage collected.
 */
const beingRead = new Set<unknown>();

/**
 * Replaces every row, as part of the open transaction. Both databases must have the same schema version. Returns the
 * number of rows.
 */
export async function copyToPostgres(path: string, to: Connection): Promise<number> {
  const file = new DatabaseSync(path, { readOnly: true });
  try {
    const tables = tablesOf(file);
    const names = tables.map(({ name }) => name);
    // A row may come before the one that it refers to, so the foreign keys are taken off until all are there.
    const { rows: keys } = await to.query<{ drop: string; add: string }>(
      `select format('alter table %s drop constraint %I', conrelid::regclass, conname) as drop,
         format('alter table %s add constraint %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid)) as add
       from pg_constraint where contype = 'f' and conrelid = any($1::text[]::regclass[])`,
      [names],
    );
    for (const { drop } of keys) await to.query(drop);
    await to.query(`truncate ${quoted(names)}`);
    let count = 0;
    for (const { name, columns } of tables.filter(({ name }) => !TRANSIENT.includes(name))) {
      const select = file.prepare(`select ${quoted(columns)} from ${quoted([name])}`);
      beingRead.add(select);
      for (const batch of inBatches(select.iterate())) {
        let place = 0;
        const tuples = batch.map((row) => `(${row.map(() => `$${++place}`)})`);
        await to.query(`insert into ${quoted([name])} (${quoted(columns)}) values ${tuples}`, batch.flat());
        count += batch.length;
      }
    }
    await restartSequences(to, names);
    await to.query(`analyze ${quoted(names)}`);
    for (const { add } of keys) await to.query(add);
    return count;
  } finally {
    beingRead.clear();
    file.close();
  }
}

function* inBatches(rows: Iterable<Record<string, Value>>): Generator<Value[][]> {
  let [batch, bytes] = [[] as Value[][], 0];
  for (const row of rows) {
    const values = Object.values(row);
    batch.push(values);
    for (const value of values) bytes += value === null || typeof value === "number" ? 8 : value.length;
    if (bytes < BATCH.bytes && batch.length * values.length < BATCH.values) continue;
    yield batch;
    [batch, bytes] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}

/** Unlike `setval`, a restart is undone if the transaction fails. */
async function restartSequences(connection: Connection, tables: string[]): Promise<void> {
  const { rows } = await connection.query<{ table: string; column: string }>(
    `select attrelid::regclass::text as table, quote_ident(attname) as column
     from pg_attribute where attidentity <> '' and attrelid = any($1::text[]::regclass[])`,
    [tables],
  );
  for (const { table, column } of rows) {
    const { rows: found } = await connection.query(`select coalesce(max(${column}), 0) + 1 as next from ${table}`);
    await connection.query(`alter table ${table} alter column ${column} restart with ${found[0].next}`);
  }
}
