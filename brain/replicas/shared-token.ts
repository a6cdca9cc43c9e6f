import type { Tx } from "../store/store.ts";
import { recall, remember } from "../triggers/source-state.ts";

/** Replicas that were given no token all take the first one's. */
export async function sharedToken(tx: Tx, own: string): Promise<string> {
  const first = await recall(tx.db, "brain", "token");
  if (!first) await remember(tx, "brain", "token", own);
  return first ?? own;
}
