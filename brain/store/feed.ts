import type { Kysely } from "kysely";
import { type FeedEntry, FeedItem } from "../../common/api/feed-views.ts";
import type { Tables } from "./tables.ts";

const KEPT_ENTRIES = 10_000;
const PAGE_ENTRIES = 200;
/** Inserts are batched in small sizes, because each number of rows needs its own prepared statement. */
const ROWS_AT_ONCE = 16;

/** Called last in a transaction: the counter's row lock then makes cursors commit in order, with no holes. */
export async function appendToFeed(db: Kysely<Tables>, items: FeedItem[], at: number): Promise<void> {
  if (items.length === 0) return;
  const { value: last } = await db
    .updateTable("counters")
    .set((row) => ({ value: row("value", "+", items.length) }))
    .where("name", "=", "feed")
    .returning("value")
    .executeTakeFirstOrThrow();
  const rows = items.map((item, index) => ({
    cursor: last - items.length + index + 1,
    at,
    body: JSON.stringify(item),
  }));
  for (let from = 0; from < rows.length; from += ROWS_AT_ONCE)
    await db
      .insertInto("feed")
      .values(rows.slice(from, from + ROWS_AT_ONCE))
      .execute();
}

export async function feedCursor(db: Kysely<Tables>): Promise<number> {
  const { value } = await db
    .selectFrom("counters")
    .select("value")
    .where("name", "=", "feed")
    .executeTakeFirstOrThrow();
  return value;
}

export async function readFeed(db: Kysely<Tables>, after: number): Promise<FeedEntry[]> {
  const rows = await db
    .selectFrom("feed")
    .selectAll()
    .where("cursor", ">", after)
    .orderBy("cursor")
    .limit(PAGE_ENTRIES)
    .execute();
  const entry = (cursor: number, at: number, item: FeedItem) => ({ cursor, at: new Date(at).toISOString(), ...item });
  const entries = rows.map(({ cursor, at, body }) => entry(cursor, at, FeedItem.parse(JSON.parse(body))));
  const [first] = rows;
  return first && first.cursor > after + 1 ? [entry(first.cursor - 1, first.at, { type: "gap" }), ...entries] : entries;
}

export async function pruneFeed(db: Kysely<Tables>): Promise<void> {
  const newest = await feedCursor(db);
  await db
    .deleteFrom("feed")
    .where("cursor", "<=", newest - KEPT_ENTRIES)
    .execute();
}
