/**
 * Tracks problems that hold sessions up, such as an outage. The code calls each a trouble. The owner is told of each
 * once, however many sessions it affects.
 */
import type { Tx } from "../store/store.ts";

/** The owner is told of one provider's outages at most this often. */
const OUTAGE_QUIET_MS = 60 * 60_000;

/** Records a problem. Returns true if it is new, or has come back since it was cleared. */
export async function noteTrouble(tx: Tx, key: string): Promise<boolean> {
  const opened = await tx.db
    .insertInto("troubles")
    .values({ key, since: tx.now, state: "untold" })
    .onConflict((conflict) =>
      conflict.column("key").doUpdateSet({ since: tx.now, state: "untold" }).where("troubles.state", "=", "over"),
    )
    .returning("key")
    .executeTakeFirst();
  return opened !== undefined;
}

/** True for one caller, who must then tell the owner. */
export async function claimTelling(tx: Tx, key: string): Promise<boolean> {
  const claimed = await tx.db
    .updateTable("troubles")
    .set({ state: "told", toldAt: tx.now })
    .where("key", "=", key)
    .where("state", "=", "untold")
    .$if(key.startsWith("outage:"), (query) => query.where("toldAt", "<", tx.now - OUTAGE_QUIET_MS))
    .returning("key")
    .executeTakeFirst();
  return claimed !== undefined;
}

/** Marks the problems as over. The sessions that were waiting on any of them retry at once. */
export async function clearTrouble(tx: Tx, keys: string[]): Promise<void> {
  const open = tx.db
    .updateTable("troubles")
    .set({ state: "over" })
    .where("key", "in", keys)
    .where("state", "!=", "over");
  if ((await open.returning("key").execute()).length === 0) return;
  await tx.db.updateTable("sessions").set({ retryAt: 0 }).where("trouble", "in", keys).execute();
  tx.hint("steps");
}

export async function clearTroublesOf(tx: Tx, kind: "day_cap" | "setup"): Promise<void> {
  const open = tx.db
    .selectFrom("troubles")
    .select("key")
    .where("key", "like", `${kind}:%`)
    .where("state", "!=", "over");
  const keys = (await open.execute()).map(({ key }) => key);
  if (keys.length > 0) await clearTrouble(tx, keys);
}
