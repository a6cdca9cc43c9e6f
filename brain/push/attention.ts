/**
 * Tracks whether the owner is looking at the dashboard. A page reports when it is used, never on a timer, so a page
 * that is left open delays notifications only briefly. The latest report is kept in the database, for all replicas.
 */
import type { Attention } from "../../common/api/phone-views.ts";
import { MINUTE_MS } from "../../common/time.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Db, Tx } from "../store/store.ts";
import { HOME_VIEW } from "./notices.ts";

/** How long someone may read a page without touching it. */
const READING_MS = 2 * MINUTE_MS;

async function latest(db: Db): Promise<{ page?: string; touchedAt?: number; isHidden?: boolean }> {
  return JSON.parse((await readSaved(db, "push", "attention")) ?? "{}");
}

export const lastTouch = async (db: Db) => (await latest(db)).touchedAt;

export async function isOwnerLooking(db: Db, now: number): Promise<boolean> {
  const { touchedAt, isHidden } = await latest(db);
  return !isHidden && touchedAt !== undefined && Math.abs(now - touchedAt) < READING_MS;
}

export async function noteAttention(tx: Tx, { page, view, idleMs, isHidden }: Attention): Promise<void> {
  const touchedAt = tx.now - idleMs;
  // Cancel notifications of what was on the page when the owner last used it. Home shows everything that needs them.
  await tx.db
    .updateTable("pushes")
    .set({ dueAt: null })
    .where("dueAt", "is not", null)
    .where("createdAt", "<=", touchedAt)
    .$if(view !== HOME_VIEW, (all) => all.where("view", "=", view))
    .execute();
  // The owner may have left this tab for another, whose report came first.
  if (isHidden && (await latest(tx.db)).page !== page) return;
  await save(tx, "push", "attention", JSON.stringify({ page, touchedAt, isHidden }));
}
