/** The rows decide what is due. A hint only tells a listener to check them now. */
import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Kysely, sql } from "kysely";
import { newId } from "./ids.ts";
import type { Tables } from "./tables.ts";

export type Hint =
  | (
      | "feed"
      | "outbox"
      | "prune"
      | "steps"
      | "tasks"
      | "errands"
      | "remote-tasks"
      | "programs"
      | "partial-reply"
      | "models"
    )
  | `${"job" | "task" | "machine" | "presence" | "wake" | "halt" | "revoked" | "fetch" | "fetched" | "watch" | "partial-step"}:${string}`;

export const PROCESS_ID = newId("process");
export const HINTS_CHANNEL = "farhand";
/** A PostgreSQL notification holds at most 8,000 bytes. */
const HINTS_AT_ONCE = 80;

/** Stands for every hint that is safe to send even if nothing has changed. */
export const ALL_HINTS = "*";
/** Notifications are at least this far apart, and each carries all the hints since the one before. */
const NOTIFY_GAP_MS = 10;
const NOTIFY_RETRY_MS = 500;
const MAX_UNSENT = 10_000;

/** These two hints make their listener stop something. The others only make it check the rows. */
const isOrder = (hint: string) => /^(halt|revoked):/.test(hint);

export type Hints = ReturnType<typeof createHints>;

/**
 * Hints reach other processes through PostgreSQL's notifications. On SQLite, a guest process writes them as rows, which
 * the brain reads.
 */
export function createHints(outside: Kysely<Tables>, carrier: "notifications" | "rows" | "none") {
  const emitter = new EventEmitter().setMaxListeners(0);
  const byKind = new EventEmitter();
  const listened = () => emitter.eventNames().map(String);
  let unsent = new Set<string>();
  let isSending = false;
  let isMember = false;
  let isClosed = false;

  async function carry(db: Kysely<Tables>, given: string[]): Promise<void> {
    for (let from = 0; carrier !== "none" && from < given.length; from += HINTS_AT_ONCE) {
      const some = given.slice(from, from + HINTS_AT_ONCE);
      if (carrier === "notifications")
        await sql`select pg_notify(${HINTS_CHANNEL}, ${[PROCESS_ID, ...some].join(" ")})`.execute(db);
      else
        await db
          .insertInto("hints")
          .values(some.map((hint) => ({ hint })))
          .onConflict((conflict) => conflict.doNothing())
          .execute();
    }
  }

  async function sendUnsent(): Promise<void> {
    isSending = true;
    while (unsent.size > 0 && !isClosed) {
      const given = unsent.size > MAX_UNSENT ? [ALL_HINTS] : [...unsent];
      unsent = new Set();
      const isSent = await carry(outside, given).then(
        () => true,
        () => false,
      );
      if (!isSent) for (const hint of given) unsent.add(hint);
      await sleep(isSent ? NOTIFY_GAP_MS : NOTIFY_RETRY_MS, undefined, { ref: false });
    }
    isSending = false;
  }

  const hints = {
    listen(hint: Hint, listener: () => void): () => void {
      emitter.on(hint, listener);
      return () => emitter.off(hint, listener);
    },

    /** Listens to the hints of one kind, for every id. Lost hints are not replayed to this listener. */
    listenToAll(kind: "task" | "presence" | "wake" | "watch", listener: (id: string) => void): () => void {
      byKind.on(kind, listener);
      return () => byKind.off(kind, listener);
    },

    emit(given: Iterable<string>): void {
      for (const hint of given) {
        emitter.emit(hint);
        const colon = hint.indexOf(":");
        if (colon > 0) byKind.emit(hint.slice(0, colon), hint.slice(colon + 1));
      }
    },

    /**
     * A NOTIFY inside a transaction holds a server-wide lock until the commit is on disk. So a replica that is a member
     * notifies after its commits. If it dies in between, the replica that evicts it sends ALL_HINTS.
     */
    setMember(value: boolean): void {
      isMember = value;
    },

    /**
     * Call this last in a transaction. Call the function that it returns once the transaction has committed, or may
     * have.
     */
    async carry(transaction: Kysely<Tables>, given: Hint[]): Promise<() => void> {
      // Revocations are always sent inside the transaction, because ALL_HINTS doesn't replace a lost one.
      const later = isMember ? given.filter((hint) => !hint.startsWith("revoked:")) : [];
      const now = isMember ? given.filter((hint) => hint.startsWith("revoked:")) : given;
      await carry(transaction, now);
      return () => {
        hints.emit(now);
        hints.send(later);
      };
    },

    /** Sends hints outside any transaction. Other processes get them soon, and a failed send is retried. */
    send(given: Hint[]): void {
      hints.emit(given);
      if (carrier === "none" || isClosed || given.length === 0) return;
      for (const hint of given) if (unsent.size <= MAX_UNSENT) unsent.add(hint);
      if (!isSending) void sendUnsent();
    },

    hear(notification: string): void {
      const [sender, ...given] = notification.split(" ");
      if (sender === PROCESS_ID) return;
      hints.emit(given.includes(ALL_HINTS) ? [...given, ...listened().filter((hint) => !isOrder(hint))] : given);
    },

    /**
     * Emits every hint that has a listener. Call it after notifications may have been missed. It also closes whatever a
     * token has open, so each client must present its token again.
     */
    catchUp: () => hints.emit(listened()),

    close(): void {
      isClosed = true;
    },
  };
  return hints;
}
