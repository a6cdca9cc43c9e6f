/** Lets one item of a shared transaction fail alone. */
import { type Kysely, sql } from "kysely";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { mustRunAlone } from "./locks.ts";
import { isOutage } from "./outage.ts";
import type { Tables } from "./tables.ts";

const MAX_REMEMBERED = 1000;

/**
 * Returns the cause if the work failed. Calls can nest, because in both databases a savepoint's name refers to the
 * innermost one.
 */
export async function undoneOnFailure(db: Kysely<Tables>, work: () => Promise<unknown>): Promise<string | undefined> {
  await sql`savepoint item`.execute(db);
  let failure: string | undefined;
  try {
    await work();
  } catch (error) {
    if (isOutage(error) || mustRunAlone(error)) throw error;
    await sql`rollback to savepoint item`.execute(db);
    failure = messageOf(error);
  }
  await sql`release savepoint item`.execute(db);
  return failure;
}

/** Logs each distinct failure once, because a pump retries a failed item every second. */
export function failureLog(): (what: string, cause: string) => void {
  const logged = new Set<string>();
  return (what, cause) => {
    if (logged.has(what + cause)) return;
    if (logged.size >= MAX_REMEMBERED) logged.clear();
    logged.add(what + cause);
    log.error(`Can't ${what}`, { cause });
  };
}
