import { EventEmitter } from "node:events";
import { Kysely, type Transaction } from "kysely";
import { appendToFeed, type FeedItem } from "./feed.ts";
import { migrate, requireSameSchema } from "./migrate.ts";
import { camelCaseRows } from "./spelling.ts";
import { sqliteDialect } from "./sqlite.ts";
import type { Tables } from "./tables.ts";

export type Db = Kysely<Tables>;

/** Rows are the truth about what is due. A hint only says that it is worth looking now. */
export type Hint =
  | "feed"
  | "outbox"
  | "prune"
  | "steps"
  | "tasks"
  | "awaited-jobs"
  | "errands"
  | `job:${string}`
  | `machine:${string}`
  | `halt:${string}`
  | `revoked:${string}`;

export interface Tx {
  db: Transaction<Tables>;
  now: number;
  /** Sent once the transaction has committed. */
  hint(hint: Hint): void;
  /** Adds to the live feed, as part of the transaction. */
  publish(item: FeedItem): void;
}

export interface Store {
  /** For reading outside a transaction. Inside one it would wait for that transaction for ever. */
  db: Db;
  now(): number;
  /** Transactions run one at a time, and are on disk when they resolve. */
  transact<T>(work: (tx: Tx) => Promise<T>): Promise<T>;
  /** Returns the function that stops listening. */
  listen(hint: Hint, listener: () => void): () => void;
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
      : (await import("./postgres.ts")).postgresDialect(location.url, location.isGuest);
  const db = new Kysely<Tables>({ dialect, plugins: [camelCaseRows] });
  try {
    await (location.isGuest ? requireSameSchema(db) : migrate(db, location.engine));
  } catch (error) {
    await db.destroy();
    throw error;
  }
  const hints = new EventEmitter().setMaxListeners(0);

  return {
    db,
    now,
    async transact(work) {
      const given = new Set<Hint>();
      const published: FeedItem[] = [];
      const result = await db.transaction().execute(async (transaction) => {
        const tx: Tx = {
          db: transaction,
          now: now(),
          hint: (hint) => given.add(hint),
          publish: (item) => published.push(item),
        };
        const value = await work(tx);
        await appendToFeed(transaction, published, tx.now);
        if (published.length > 0) given.add("feed");
        for (const hint of location.isGuest ? given : [])
          await transaction
            .insertInto("hints")
            .values({ hint })
            .onConflict((conflict) => conflict.doNothing())
            .execute();
        return value;
      });
      for (const hint of given) hints.emit(hint);
      return result;
    },
    listen(hint, listener) {
      hints.on(hint, listener);
      return () => hints.off(hint, listener);
    },
    close: () => db.destroy(),
  };
}

/** Gives the hints that guests have left. */
export async function takeHints(store: Store): Promise<void> {
  if (!(await store.db.selectFrom("hints").select("hint").limit(1).executeTakeFirst())) return;
  await store.transact(async (tx) => {
    for (const { hint } of await tx.db.deleteFrom("hints").returning("hint").execute()) tx.hint(hint as Hint);
  });
}
