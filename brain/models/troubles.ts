/** A trouble is one cause that holds sessions up, such as an outage. However many meet it, the owner hears of it once. */
import type { Tx } from "../store/store.ts";

/** Returns whether it is new, or has come back since it was cleared. */
export async function noteTrouble(tx: Tx, key: string): Promise<boolean> {
  const added = await tx.db
    .insertInto("troubles")
    .values({ key, since: tx.now })
    .onConflict((conflict) => conflict.doNothing())
    .returning("key")
    .executeTakeFirst();
  return added !== undefined;
}

/** True for one caller, who must then tell the owner. */
export async function claimTelling(tx: Tx, key: string): Promise<boolean> {
  const claimed = tx.db.updateTable("troubles").set({ told: 1 }).where("key", "=", key).where("told", "=", 0);
  return (await claimed.returning("key").executeTakeFirst()) !== undefined;
}

/** The sessions that were waiting any of them out try again at once. */
export async function clearTrouble(tx: Tx, keys: string[]): Promise<void> {
  const cleared = await tx.db.deleteFrom("troubles").where("key", "in", keys).returning("key").execute();
  if (cleared.length === 0) return;
  await tx.db.updateTable("sessions").set({ retryAt: 0 }).where("trouble", "in", keys).execute();
  tx.hint("steps");
}
