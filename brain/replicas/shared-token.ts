import { readSaved, save } from "../store/saved.ts";
import type { Tx } from "../store/store.ts";

/** Replicas that were given no token all use the token of the first replica. */
export async function sharedToken(tx: Tx, own: string): Promise<string> {
  const first = await readSaved(tx.db, "brain", "token");
  if (!first) await save(tx, "brain", "token", own);
  return first ?? own;
}
