/** Follows the feed from a saved cursor, and stores a row for each notification to send to each browser. */
import { DAY_MS } from "../../common/time.ts";
import { visibleLine, visibleText } from "../../common/visible.ts";
import { feedCursor, readFeed } from "../store/feed.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Db, Store, Tx } from "../store/store.ts";
import { type Change, changeOf, type Notice } from "./notices.ts";

/** At up to 6 bytes a character in JSON, a message stays under the 3,993 bytes that every push service takes. */
const MAX_CHARACTERS = { title: 100, body: 400 };
const REMEMBERED_MS = 7 * DAY_MS;
const MAX_ROWS_PER_BROWSER = 1000;

export const subscribers = (db: Db, now: number) =>
  db
    .selectFrom("pushSubscriptions")
    .innerJoin("signIns", "hash", "pushSubscriptions.browser")
    .where("expiresAt", ">", now);

const savedCursor = async (db: Db) => Number(await readSaved(db, "push", "cursor"));

/** Moves the cursor to the end of the feed, so that the first subscriber isn't notified of earlier events. */
export const skipFeed = async (tx: Tx) => save(tx, "push", "cursor", String(await feedCursor(tx.db)));

export async function queueNews(store: Store): Promise<void> {
  const end = await feedCursor(store.db);
  for (let cursor = await savedCursor(store.db); cursor < end; )
    cursor = await store.transact(async (tx) => {
      const entries = await readFeed(tx.db, await savedCursor(tx.db));
      for (const entry of entries) {
        const change = await changeOf(tx.db, entry);
        if (change) await apply(tx, change, Date.parse(entry.at));
      }
      const last = entries.at(-1)?.cursor ?? (await feedCursor(tx.db));
      await save(tx, "push", "cursor", String(last));
      return last;
    }, "unsynced");
}

async function apply(tx: Tx, { item, notice, mayFlap }: Change, at: number): Promise<void> {
  if (notice) {
    for (const { browser } of await subscribers(tx.db, tx.now).select("browser").execute())
      await queue(tx, browser, item, notice, at);
    return;
  }
  const rows = tx.db.deleteFrom("pushes").where("item", "=", item);
  await (mayFlap ? rows.where("dueAt", "is not", null) : rows).execute();
}

export function cut(text: string, part: keyof typeof MAX_CHARACTERS): string {
  const most = MAX_CHARACTERS[part];
  const characters = [...(part === "title" ? visibleLine : visibleText)(text.slice(0, 4 * most)).trim()];
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : characters.join("");
}

/** Queues a notice that is due at `at`. It replaces the item's earlier notice, unless both have the same version. */
export async function queue(tx: Tx, browser: string, item: string, notice: Notice, at: number): Promise<void> {
  const text = { title: cut(notice.title, "title"), body: cut(notice.body, "body") };
  const row = { ...notice, ...text, createdAt: at, dueAt: at, attempts: 0 };
  await tx.db
    .insertInto("pushes")
    .values({ browser, item, ...row })
    .onConflict((conflict) =>
      conflict.columns(["browser", "item"]).doUpdateSet(row).where("pushes.version", "!=", notice.version),
    )
    .execute();
  const newest = tx.db
    .selectFrom("pushes")
    .select("item")
    .where("browser", "=", browser)
    .where("createdAt", ">", tx.now - REMEMBERED_MS)
    .orderBy("createdAt", "desc")
    .limit(MAX_ROWS_PER_BROWSER);
  await tx.db.deleteFrom("pushes").where("browser", "=", browser).where("item", "not in", newest).execute();
}
