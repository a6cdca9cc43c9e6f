import { type Dialect, Kysely, sql } from "kysely";
import type { FeedItem } from "../../common/api/feed-views.ts";
import { log } from "../../common/log.ts";
import { appendToFeed } from "./feed.ts";
import { type Health, watchHealth } from "./health.ts";
import { createHints, type Hint, type Hints } from "./hints.ts";
import { type Locking, lockingTransactions, mustRunAlone, NeedsExclusive, watchingWrites } from "./locks.ts";
import { migrate, requireSameSchema } from "./migrate.ts";
import { outageOf } from "./outage.ts";
import { onlyReads, refuseWrite } from "./read-first.ts";
import { failureLog, undoneOnFailure } from "./savepoint.ts";
import { camelCaseRows } from "./spelling.ts";
import { sqliteDialect } from "./sqlite.ts";
import type { Tables } from "./tables.ts";

export type Db = Kysely<Tables>;

export interface Tx {
  db: Db;
  now: number;
  /** Queues a hint, which is sent once the transaction has committed. */
  hint(hint: Hint): void;
  /** Adds to the live feed, as part of the transaction. */
  publish(item: FeedItem): void;
  /** In a machine's transaction this throws, and all its work is then done again in an exclusive one. */
  requireExclusive(): void;
  /**
   * Runs one of many items that share the transaction. If `work` throws, only its own changes are undone, the cause is
   * logged as "Can't `what`", and the result is false. An outage still fails the whole transaction.
   */
  attempt(what: string, work: () => Promise<unknown>): Promise<boolean>;
}

export interface Store {
  /**
   * For reads outside a transaction. Don't use it inside one: on SQLite it would wait for that transaction for ever.
   */
  db: Db;
  now(): number;
  /**
   * Runs an exclusive transaction: no other runs at the same time, in any process. It is on disk when it resolves. An
   * `unsynced` one reaches the disk with the next synced one, so only a crash of the database's computer or server can
   * lose it.
   */
  transact<T>(work: (tx: Tx) => Promise<T>, how?: "unsynced"): Promise<T>;
  /**
   * For work on the rows of one machine and its tasks. It overlaps with other machines' transactions. If it changes any other
   * row or meets a deadlock, it is undone and run again with `transact`. So `work` must change nothing but rows.
   */
  transactOn<T>(machineId: string, work: (tx: Tx) => Promise<T>, how?: "unsynced"): Promise<T>;
  /**
   * For a pump, which usually finds nothing due. On PostgreSQL, `work` first runs without a lock, and runs again in a
   * transaction only if it tries to write. So it must change nothing but rows, and must select what is due before it
   * updates.
   */
  transactIfDue(work: (tx: Tx) => Promise<unknown>): Promise<void>;
  /** Runs one statement that needs no lock and no transaction, and is `unsynced`. */
  writeAlone<T>(statement: (db: Db) => Promise<T>): Promise<T>;
  /** Returns the function that stops listening. */
  listen(hint: Hint, listener: () => void): () => void;
  hints: Hints;
  trouble: Health["trouble"];
  close(): Promise<void>;
}

/**
 * A guest is another process that opens the brain's database. It never creates or migrates it, and never waits long.
 */
export type Location = ({ engine: "sqlite"; path: string } | { engine: "postgres"; url: string }) & {
  isGuest?: boolean;
};

export async function openStore(location: Location, now: () => number = Date.now): Promise<Store> {
  const isSqlite = location.engine === "sqlite";
  const open = (dialect: Dialect) => new Kysely<Tables>({ dialect, plugins: [camelCaseRows] });
  const dialects = isSqlite
    ? { transactions: sqliteDialect(location.path, location.isGuest), reads: undefined }
    : await (await import("./postgres.ts")).postgresDialects(location.url, location.isGuest);
  const writer = open(dialects.transactions);
  const db = dialects.reads ? open(dialects.reads) : writer;
  const disconnect = () => Promise.all([...new Set([writer, db])].map((pool) => pool.destroy())).then(() => {});
  try {
    await (location.isGuest ? requireSameSchema(db) : migrate(writer, location.engine));
  } catch (error) {
    await disconnect();
    throw error;
  }
  const hints = createHints(db, location.engine === "postgres" ? "notifications" : location.isGuest ? "rows" : "none");

  const logOnce = failureLog();

  const withoutSync = <T>(work: (connection: Db) => Promise<T>) =>
    writer.connection().execute(async (connection) => {
      await sql`pragma synchronous = normal`.execute(connection);
      return work(connection).finally(() => sql`pragma synchronous = full`.execute(connection));
    });
  const onSqlite = <T>({ isSynced }: Locking, work: (transaction: Db) => Promise<T>) =>
    isSynced ? writer.transaction().execute(work) : withoutSync((connection) => connection.transaction().execute(work));
  const inTransaction = isSqlite ? onSqlite : lockingTransactions(writer);

  async function transact<T>(locking: Locking, work: (tx: Tx) => Promise<T>): Promise<T> {
    const given = new Set<Hint>();
    const published: FeedItem[] = [];
    let giveHints = () => {};
    let needsExclusive = false;
    function requireExclusive(): void {
      if (locking.machineId === undefined) return;
      needsExclusive = true;
      throw new NeedsExclusive();
    }
    const result = await inTransaction(locking, async (transaction) => {
      const tx: Tx = {
        db: locking.machineId === undefined ? transaction : transaction.withPlugin(watchingWrites(requireExclusive)),
        now: now(),
        hint: (hint) => given.add(hint),
        publish: (item) => published.push(item),
        requireExclusive,
        async attempt(what, work) {
          const [hintsBefore, publishedBefore] = [given.size, published.length];
          const failure = await undoneOnFailure(transaction, work);
          if (failure === undefined) return true;
          // Drop the item's hints. They would restart the pump at once, and it would fail in the same way.
          for (const hint of [...given].slice(hintsBefore)) given.delete(hint);
          published.length = publishedBefore;
          logOnce(what, failure);
          return false;
        },
      };
      const value = await work(tx);
      // `work` may have caught the NeedsExclusive error, so throw it again.
      if (needsExclusive) requireExclusive();
      await appendToFeed(transaction, published, tx.now);
      if (published.length > 0) given.add("feed");
      giveHints = await hints.carry(transaction, [...given]);
      return value;
    }).catch((error) => {
      const outage = outageOf(error);
      if (outage) health.noteOutage(outage);
      // PostgreSQL may have committed all the same.
      if (outage && !isSqlite) giveHints();
      throw error;
    });
    health.noteCommit();
    giveHints();
    if (!process.stderr.isTTY) published.forEach(logChange);
    return result;
  }

  const store: Store = {
    db,
    now,
    transact: (work, how) => transact({ machineId: undefined, isSynced: !how }, work),
    transactOn(machineId, work, how) {
      if (isSqlite) return store.transact(work, how);
      // One retry is enough, because an exclusive transaction has no other to deadlock with.
      return transact({ machineId, isSynced: !how }, work).catch((error) =>
        mustRunAlone(error) ? store.transact(work, how) : Promise.reject(error),
      );
    },
    async transactIfDue(work) {
      // On SQLite a dry run gains nothing: it needs the one connection too, and the lock is free.
      if (isSqlite || (await wouldWrite(db, now(), work))) await store.transact(work);
    },
    writeAlone: (statement) => (isSqlite ? withoutSync(statement) : statement(db)),
    listen: hints.listen,
    hints,
    trouble: () => health.trouble(),
    close() {
      hints.close();
      return disconnect();
    },
  };
  const health = watchHealth(store.transact, location.engine === "sqlite" ? location.path : undefined);
  return store;
}

/** Runs `work` up to its first write. Work that fails counts as writing, so that its transaction deals with the failure. */
function wouldWrite(db: Db, now: number, work: (tx: Tx) => Promise<unknown>): Promise<boolean> {
  const attempt: Tx["attempt"] = (_what, part) => part().then(() => true);
  return work({
    db: db.withPlugin(onlyReads),
    now,
    hint: refuseWrite,
    publish: refuseWrite,
    requireExclusive: refuseWrite,
    attempt,
  }).then(
    () => false,
    () => true,
  );
}

/**
 * Logs a change of state, for collected logs. It isn't called at a terminal, where these lines would drown the rest.
 */
function logChange(item: FeedItem): void {
  if (item.type === "task") log.info("A task changed", { task: item.id, state: item.state });
  if (item.type === "job" && item.state !== "queued" && item.kind === "command")
    log.info("A job changed", {
      job: item.id,
      task: item.scope === "direct" ? undefined : item.scope,
      state: item.state,
      exit: item.exitCode,
    });
}

/** Emits the hints that guest processes have left in the database. */
export async function takeHints(store: Store): Promise<void> {
  if (!(await store.db.selectFrom("hints").select("hint").limit(1).executeTakeFirst())) return;
  await store.transact(async (tx) => {
    for (const { hint } of await tx.db.deleteFrom("hints").returning("hint").execute()) tx.hint(hint as Hint);
  });
}
