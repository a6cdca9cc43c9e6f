/** Rows are the truth about what is due. A hint only says that it is worth looking now. */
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
/** PostgreSQL takes 8,000 bytes in a notification. */
const HINTS_AT_ONCE = 80;

/** Stands for every hint that is safe to give without cause. */
export const ALL_HINTS = "*";
/** Notifications are at least this far apart, and each carries all the hints since the one before. */
const NOTIFY_GAP_MS = 10;
const NOTIFY_RETRY_MS = 500;
const MAX_UNSENT = 10_000;

/** These two make their listener stop something, where the others only make it look at the rows. */
const isOrder = (hint: string) => /^(halt|revoked):/.test(hint);

export type Hints = ReturnType<typeof createHints>;

/** Other processes hear through PostgreSQL's notifications, or on SQLite from rows that the brain takes in. */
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

    /** Hears the hints of one kind for every id. Those that were lost are not made up for. */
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
     * A NOTIFY inside a transaction holds a lock of the whole server until the commit is on disk. So a member of the
     * replicas notifies after its commits. If it dies in between, the replica that evicts it sends ALL_HINTS.
     */
    setMember(value: boolean): void {
      isMember = value;
    },

    /** Call it last in a transaction, and call its result once that has committed, or may have. */
    async carry(transaction: Kysely<Tables>, given: Hint[]): Promise<() => void> {
      // Nothing would make up for a lost revocation.
      const later = isMember ? given.filter((hint) => !hint.startsWith("revoked:")) : [];
      const now = isMember ? given.filter((hint) => hint.startsWith("revoked:")) : given;
      await carry(transaction, now);
      return () => {
        hints.emit(now);
        hints.send(later);
      };
    },

    /** With no transaction. Other processes hear of it soon, also if the first try fails. */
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

    /** For after a time of not hearing. What a token has open is cut too, and so has to show that token again. */
    catchUp: () => hints.emit(listened()),

    close(): void {
      isClosed = true;
    },
  };
  return hints;
}
