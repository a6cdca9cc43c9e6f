import { SmallerFallback } from "../models/gate.ts";
import { awaitingAttachments, getSession, isWoken } from "../sessions/sessions.ts";
import { isOutage } from "../store/outage.ts";
import type { Store, Tx } from "../store/store.ts";
import { setPartialReply } from "../threads/partial-replies.ts";
import { commitReply, concludeEarly } from "./commit.ts";
import { compact } from "./compaction.ts";
import { failStep } from "./failure.ts";
import { type Plan, planStep } from "./plan.ts";
import type { Role } from "./role.ts";
import { streamReply } from "./streaming.ts";
import { requireWholeRequest } from "./truncation.ts";

/**
 * Reads the window, calls the model once, and commits what follows. A crash anywhere loses at most that one call.
 * Returns whether its reply has left the session due again.
 */
export async function step(store: Store, role: Role, id: string, signal: AbortSignal): Promise<boolean> {
  const session = await getSession(store.db, id);
  if (!isWoken(session)) return false;
  if (await awaitingAttachments(store.db).where("taskId", "=", id).executeTakeFirst()) return false;
  const partialReply = role.partialReplyOf?.(id);
  /** The partial reply goes in the transaction that posts the whole one, so that no client sees both. */
  const finish = <T>(work: (tx: Tx) => Promise<T>) =>
    store.transact(async (tx) => {
      if (partialReply) await setPartialReply(tx, undefined);
      return work(tx);
    });
  let planned: Plan | undefined;
  try {
    const plan = await planStep(store, role, session);
    planned = plan;
    if (plan.action === "compact") await compact(store, role, plan, signal);
    if (plan.action === "conclude") await store.transact((tx) => concludeEarly(tx, role, plan));
    if (plan.action !== "call") return false;

    const purpose = plan.unfinished ? "continuation" : "turn";
    const stream =
      partialReply && !plan.unfinished ? streamReply(store, partialReply, plan.view.read, plan.setup.tools) : undefined;
    const about = { session: id, purpose, model: session.model, onBlocks: stream?.onBlocks } as const;
    const reply = await role.model(plan.request, signal, about).finally(stream?.stop);
    await requireWholeRequest(store.db, plan, reply);

    return await finish((tx) => commitReply(tx, role, plan, reply));
  } catch (error) {
    // That is no failure of the session's, and mustn't count against it.
    if (isOutage(error)) throw error;
    if (error instanceof SmallerFallback) return true;
    if (!signal.aborted) await finish((tx) => failStep(tx, role, session, error, planned));
    return false;
  }
}
