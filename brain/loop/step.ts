import { getSession, isWoken } from "../sessions/sessions.ts";
import { isOutage } from "../store/outage.ts";
import type { Store } from "../store/store.ts";
import { commitReply, concludeEarly } from "./commit.ts";
import { compact } from "./compaction.ts";
import { failStep } from "./failure.ts";
import { type Plan, planStep } from "./plan.ts";
import type { Role } from "./role.ts";

/**
 * Reads the window, calls the model once, and commits what follows. A crash anywhere loses at most that one call.
 * Returns whether its reply has left the session due again.
 */
export async function step(store: Store, role: Role, id: string, signal: AbortSignal): Promise<boolean> {
  const session = await getSession(store.db, id);
  if (!isWoken(session)) return false;
  let planned: Plan | undefined;
  try {
    const plan = await planStep(store, role, session);
    planned = plan;
    if (plan.action === "compact") await compact(store, role, plan, signal);
    if (plan.action === "conclude") await store.transact((tx) => concludeEarly(tx, role, plan));
    if (plan.action !== "call") return false;

    const purpose = plan.unfinished ? "continuation" : "turn";
    const reply = await role.model(plan.request, signal, { session: id, purpose, model: session.model });

    return await store.transact((tx) => commitReply(tx, role, plan, reply));
  } catch (error) {
    // That is no failure of the session's, and mustn't count against it.
    if (isOutage(error)) throw error;
    if (!signal.aborted) await store.transact((tx) => failStep(tx, role, session, error, planned));
    return false;
  }
}
