import { Kysely, sql, type Transaction } from "kysely";
import type { FeedItem } from "../../common/api/feed-views.ts";
import { log } from "../../common/log.ts";
import { appendToFeed } from "./feed.ts";
import { type Health, watchHealth } from "./health.ts";
import { createHints, type Hint, type Hints } from "./hints.ts";
import { migrate, requireSameSchema } from "./migrate.ts";
import { outageOf } from "./outage.ts";
import { failureLog, undoneOnFailure } from "./savepoint.ts";
import { camelCaseRows } from "./spelling.ts";
import { sqliteDialect } from "./sqlite.ts";
import type { Tables } from "./tables.ts";

export type Db = Kysely<Tables>;

export interface Tx {
  db: Transaction<Tables>;
  now: number;
  /** Sent once the transaction has committed. */
  hint(hint: Hint): void;
  /** Adds to the live feed, as part of the transaction. */
  publish(item: FeedItem): void;
  /**
   * For one of many items that share the transaction. If `work` throws, its changes alone are undone, the cause is logged
   * as "Can't `what`", and the result is false. An outage still fails the whole transaction.
   */
  attempt(what: string, work: () => Promise<unknown>): Promise<boolean>;
}

export interface Store {
  /** For reading outside a transaction. Inside one it would wait for that transaction for ever. */
  db: Db;
  now(): number;
  /**
   * Transactions run one at a time, in all processes together, and are on disk when they resolve. An `unsynced` one gets
   * there with the next, so only a crash of the database's computer or server can lose it.
   */
  transact<T>(work: (tx: Tx) => Promise<T>, how?: "unsynced"): Promise<T>;
  /** Returns the function that stops listening. */
  listen(hint: Hint, listener: () => void): () => void;
  hints: Hints;
  trouble: Health["trouble"];
  close(): Promise<void>;
}

/** A guest works beside the brain. It makes and migrates nothing, and never waits long. */
export type Location = ({ engine: "sqlite"; path: string } | { engine: "postgres"; url: string }) & {
  isGuest?: boolean;
};

export async function openStore(location: Location, now: () => number = Date.now): Promise<Store> {
  const dialect =
    location.engine === "sqlite"
      ? sqliteDialect(location.path, location.isGuest)
      : await (await import("./postgres.ts")).postgresDialect(location.url, location.isGuest);
  const db = new Kysely<Tables>({ dialect, plugins: [camelCaseRows] });
  try {
    await (location.isGuest ? requireSameSchema(db) : migrate(db, location.engine));
  } catch (error) {
    await db.destroy();
    throw error;
  }
  const hints = createHints(db, location.engine === "postgres" ? "notifications" : location.isGuest ? "rows" : "none");

  const logOnce = failureLog();

  type Work<T> = (transaction: Transaction<Tables>) => Promise<T>;
  const synced = <T>(work: Work<T>) => db.transaction().execute(work);
  const unsynced = <T>(work: Work<T>) =>
    location.engine === "postgres"
      ? synced((transaction) =>
          sql`set local synchronous_commit = off`.execute(transaction).then(() => work(transaction)),
        )
      : db.connection().execute(async (connection) => {
          await sql`pragma synchronous = normal`.execute(connection);
          return connection
            .transaction()
            .execute(work)
            .finally(() => sql`pragma synchronous = full`.execute(connection));
        });

  const store: Store = {
    db,
    now,
    async transact(work, how) {
      const given = new Set<Hint>();
      const published: FeedItem[] = [];
      const result = await (how ? unsynced : synced)(async (transaction) => {
        const tx: Tx = {
          db: transaction,
          now: now(),
          hint: (hint) => given.add(hint),
          publish: (item) => published.push(item),
          async attempt(what, work) {
            const [hintsBefore, publishedBefore] = [given.size, published.length];
            const failure = await undoneOnFailure(transaction, work);
            if (failure === undefined) return true;
            // A hint would start the pump again at once, to meet the same failure.
            for (const hint of [...given].slice(hintsBefore)) given.delete(hint);
            published.length = publishedBefore;
            logOnce(what, failure);
            return false;
          },
        };
        const value = await work(tx);
        await appendToFeed(transaction, published, tx.now);
        if (published.length > 0) given.add("feed");
        await hints.carry(transaction, [...given]);
        return value;
      }).catch((error) => {
        const outage = outageOf(error);
        if (outage) health.noteOutage(outage);
        // PostgreSQL may have committed all the same.
        if (outage && location.engine === "postgres") hints.emit(given);
        throw error;
      });
      hints.emit(given);
      if (!process.stderr.isTTY) published.forEach(logChange);
      return result;
    },
    listen: hints.listen,
    hints,
    trouble: () => health.trouble(),
    close: () => db.destroy(),
  };
  const health = watchHealth(store.transact, location.engine === "sqlite" ? location.path : undefined);
  return store;
}

/** For a log that is collected. At a terminal these would drown the rest. */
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

/** Gives the hints that guests have left. */
export async function takeHints(store: Store): Promise<void> {
  if (!(await store.db.selectFrom("hints").select("hint").limit(1).executeTakeFirst())) return;
  await store.transact(async (tx) => {
    for (const { hint } of await tx.db.deleteFrom("hints").returning("hint").execute()) tx.hint(hint as Hint);
  });
}
