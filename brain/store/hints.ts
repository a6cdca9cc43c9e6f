/** Rows are the truth about what is due. A hint only says that it is worth looking now. */
import { EventEmitter } from "node:events";
import { type Kysely, sql } from "kysely";
import { newId } from "./ids.ts";
import type { Tables } from "./tables.ts";

export type Hint =
  | ("feed" | "outbox" | "prune" | "steps" | "tasks" | "awaited-jobs" | "errands" | "partial-reply" | "models")
  | `${"job" | "machine" | "halt" | "revoked" | "fetch" | "fetched"}:${string}`;

export const PROCESS_ID = newId("process");
export const HINTS_CHANNEL = "farhand";
/** PostgreSQL takes 8,000 bytes in a notification. */
const HINTS_AT_ONCE = 80;

export type Hints = ReturnType<typeof createHints>;

/** Other processes hear through PostgreSQL's notifications, or on SQLite from rows that the brain takes in. */
export function createHints(outside: Kysely<Tables>, carrier: "notifications" | "rows" | "none") {
  const emitter = new EventEmitter().setMaxListeners(0);
  const hints = {
    listen(hint: Hint, listener: () => void): () => void {
      emitter.on(hint, listener);
      return () => emitter.off(hint, listener);
    },

    emit(given: Iterable<string>): void {
      for (const hint of given) emitter.emit(hint);
    },

    /** As part of a transaction, for the other processes. */
    async carry(db: Kysely<Tables>, given: Hint[]): Promise<void> {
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
    },

    /** With no transaction. One that is lost only costs the time until its listener looks anyway. */
    async send(given: Hint[]): Promise<void> {
      hints.emit(given);
      await hints.carry(outside, given).catch(() => {});
    },

    hear(notification: string): void {
      const [sender, ...given] = notification.split(" ");
      if (sender !== PROCESS_ID) hints.emit(given);
    },

    /** For after a time of not hearing. What a token has open is cut too, and so has to show that token again. */
    catchUp: () => hints.emit(emitter.eventNames().map(String)),
  };
  return hints;
}
