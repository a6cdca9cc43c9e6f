/**
 * Small values that a source, the Watchdog or the brain must remember across restarts, such as how far it has read. A
 * key that contains a space names one of many items, and is pruned when logs of the same age are.
 */
import type { Db, Tx } from "./store.ts";

export async function readSaved(db: Db, source: string, key: string): Promise<string | undefined> {
  const row = db.selectFrom("sourceState").select("value").where("source", "=", source).where("key", "=", key);
  return (await row.executeTakeFirst())?.value;
}

export async function save(tx: Tx, source: string, key: string, value: string): Promise<void> {
  await tx.db
    .insertInto("sourceState")
    .values({ source, key, value, at: tx.now })
    .onConflict((conflict) => conflict.columns(["source", "key"]).doUpdateSet({ value, at: tx.now }))
    .execute();
}
