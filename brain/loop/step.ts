import { SmallerFallback } from "../models/gate.ts";
import type { Logged } from "../sessions/events.ts";
import { parseEvent, readWindow } from "../sessions/log.ts";
import { isWoken, sessionIfDue } from "../sessions/sessions.ts";
import { isOutage } from "../store/outage.ts";
import type { Store, Tx } from "../store/store.ts";
import { setPartialReply } from "../threads/partial-replies.ts";
import { commitReply, concludeEarly } from "./commit.ts";
import { compact } from "./compaction.ts";
import { failStep } from "./failure.ts";
import { openPaidCall } from "./paid-call.ts";
import { type Plan, planStep } from "./plan.ts";
import type { Role } from "./role.ts";
import { streamReply, streamStep } from "./streaming.ts";
import { suspectedTruncation } from "./truncation.ts";

/** State shared by the steps of one run, so that a step doesn't have to read back what the previous one wrote. */
export interface Run {
  /** Aborts when the process stops. Until then, a reply that was paid for waits out an outage of the database. */
  stopping?: AbortSignal;
  /** The window, as far as it is known. Set only after a step that committed its reply. */
  log?: Logged[];
  /** Set if the session's own turn made it due again, and no event arrived from outside. */
  session?: Awaited<ReturnType<typeof sessionIfDue>>;
}

/**
 * Reads the window, calls the model once, and commits what follows. A crash anywhere loses at most that one call.
 * Returns whether the session may be due again.
 */
export async function step(store: Store, role: Role, id: string, signal: AbortSignal, run: Run = {}): Promise<boolean> {
  const session = run.session ?? (await sessionIfDue(store.db, id, store.now()));
  const known = run.log;
  [run.session, run.log] = [undefined, undefined];
  if (!session) return false;
  const { machineId } = session;
  const paid = openPaidCall(store, machineId, run.stopping);
  const partialReply = role.partialReplyOf?.(id);
  /** Deletes the partial reply in the transaction that posts the whole one, so that no client sees both. */
  const finish = <T>(work: (tx: Tx) => Promise<T>) =>
    paid.commit(async (tx) => {
      if (partialReply) await setPartialReply(tx, undefined);
      return work(tx);
    });
  let planned: Plan | undefined;
  try {
    const log = await readWindow(store.db, session, known);
    const plan = await planStep(store, role, session, log);
    planned = plan;
    if (plan.action === "compact") await compact(paid, role, plan, signal);
    if (plan.action === "conclude") await store.transact((tx) => concludeEarly(tx, role, plan));
    if (plan.action !== "call") return true;

    const purpose = plan.unfinished ? "continuation" : "turn";
    const [{ read }, { tools }] = [plan.view, plan.setup];
    const stream = plan.unfinished
      ? undefined
      : partialReply
        ? streamReply(store, partialReply, read, tools)
        : machineId
          ? streamStep(store, id, read, tools)
          : undefined;
    const about = {
      session: id,
      purpose,
      model: session.model,
      onBlocks: stream?.onBlocks,
      onPaid: paid.note,
    } as const;
    const reply = await role.model(plan.request, signal, about).finally(stream?.stop);

    // This check scans the whole request, so it runs before the lock is taken.
    const suspicion = suspectedTruncation(plan, reply);
    const written = await finish(async (tx) => {
      await suspicion?.confirm(tx.db);
      return commitReply(tx, role, plan, reply);
    });
    if (!written) return false;
    const isDue = isWoken(written.session) && written.session.retryAt <= store.now();
    const events = written.events.map(parseEvent).filter((event) => event !== undefined);
    const hasNews = session.lastSeq + events.length !== written.session.lastSeq;
    run.log = hasNews ? log : [...log, ...events];
    if (isDue && !hasNews) run.session = { ...written.session, machineId };
    return isDue;
  } catch (error) {
    // A database outage isn't the session's fault, and mustn't count against it.
    if (isOutage(error)) throw error;
    if (error instanceof SmallerFallback) return true;
    if (!signal.aborted) await finish((tx) => failStep(tx, role, session, error, planned));
    else if (paid.isOpen()) await paid.commit(async () => {});
    return false;
  }
}
