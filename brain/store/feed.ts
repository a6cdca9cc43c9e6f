import type { Kysely } from "kysely";
import { z } from "zod";
import { JOB_STATES, TASK_STATES, type Tables } from "./tables.ts";
import { INCIDENT_STATES } from "./watchdog-tables.ts";

const KEPT_ENTRIES = 10_000;
const PAGE_ENTRIES = 200;

const FeedItem = z.discriminatedUnion("type", [
  z.object({ type: z.literal("message"), thread: z.string(), from: z.enum(["user", "agent"]), text: z.string() }),
  z.object({
    type: z.literal("task"),
    id: z.string(),
    title: z.string(),
    thread: z.string(),
    state: z.enum(TASK_STATES),
    note: z.string().optional(),
    awaitsApproval: z.boolean().optional(),
  }),
  z.object({
    type: z.literal("job"),
    id: z.string(),
    scope: z.string(),
    kind: z.string(),
    summary: z.string(),
    state: z.enum(JOB_STATES),
    exitCode: z.int().optional(),
  }),
  z.object({
    type: z.literal("approval"),
    id: z.string(),
    job: z.string(),
    scope: z.string(),
    needs: z.array(z.string()),
    state: z.enum(["open", "settled"]),
  }),
  z.object({ type: z.literal("incident"), id: z.string(), state: z.enum(INCIDENT_STATES) }),
  z.object({ type: z.literal("machine"), name: z.string(), online: z.boolean() }),
  z.object({ type: z.literal("start") }).describe("The first entry on every connection: where it starts from."),
  z.object({ type: z.literal("gap") }).describe("Entries up to this cursor are no longer kept. Read the lists again."),
]);
export type FeedItem = z.infer<typeof FeedItem>;

export const FeedEntry = z.intersection(z.object({ cursor: z.int(), at: z.iso.datetime() }), FeedItem);
export type FeedEntry = z.infer<typeof FeedEntry>;

/** Called last in a transaction: the counter's row lock then makes cursors commit in order, with no holes. */
export async function appendToFeed(db: Kysely<Tables>, items: FeedItem[], at: number): Promise<void> {
  if (items.length === 0) return;
  const { value: last } = await db
    .updateTable("counters")
    .set((row) => ({ value: row("value", "+", items.length) }))
    .where("name", "=", "feed")
    .returning("value")
    .executeTakeFirstOrThrow();
  for (const [index, item] of items.entries()) {
    const cursor = last - items.length + index + 1;
    await db
      .insertInto("feed")
      .values({ cursor, at, body: JSON.stringify(item) })
      .execute();
  }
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
