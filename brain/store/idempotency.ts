import { createHash } from "node:crypto";
import { Rejection } from "./rejection.ts";
import type { Tx } from "./store.ts";

export const MAX_KEY_LENGTH = 255;
const KEPT_MS = 7 * 24 * 60 * 60_000;

export function checkKey(key: string): void {
  if (key.length > MAX_KEY_LENGTH)
    throw new Rejection("invalid", `An Idempotency-Key is at most ${MAX_KEY_LENGTH} characters.`);
}

/**
 * Runs `work` unless it has already run under this key. The key is stored in the same transaction as the change. Each
 * `outsider` has a separate set of keys.
 */
export async function once<T>(
  tx: Tx,
  given: string,
  request: unknown,
  work: (tx: Tx) => Promise<T>,
  outsider?: string,
): Promise<T> {
  checkKey(given);
  // An HTTP header can't contain a line break, so no other caller can forge this key.
  const key = outsider ? `${outsider}\n${given}` : given;
  const requestHash = createHash("sha256").update(JSON.stringify(request)).digest("hex");
  const earlier = await tx.db.selectFrom("idempotencyKeys").selectAll().where("key", "=", key).executeTakeFirst();
  if (earlier && earlier.requestHash !== requestHash) {
    throw new Rejection("conflict", "That Idempotency-Key was used for a different request.");
  }
  if (earlier) return JSON.parse(earlier.answer).value;
  const value = await work(tx);
  await tx.db
    .insertInto("idempotencyKeys")
    .values({ key, requestHash, answer: JSON.stringify({ value }), createdAt: tx.now })
    .execute();
  return value;
}

export async function forgetOldKeys(tx: Tx): Promise<void> {
  await tx.db
    .deleteFrom("idempotencyKeys")
    .where("createdAt", "<", tx.now - KEPT_MS)
    .execute();
}
