/** Catches the loops that no other rule does, such as two agents answering each other. */

import { HOUR_MS } from "../../common/time.ts";
import { Rejection } from "../store/rejection.ts";
import { readSaved, save } from "../store/saved.ts";
import type { Tx } from "../store/store.ts";
import { announce } from "../threads/notices.ts";
import { MAIN_THREAD } from "../threads/threads.ts";
import { threadsFor } from "../threads/token-threads.ts";
import type { Trigger } from "./triggers.ts";

/** Messages and events are counted apart, so that a flood of checks can't shut a reviewer out. */
const PER_HOUR = { owner: 300, outsider: 30 };
/** A limit for each token, because a token can open any number of threads. */
const PER_TOKEN_HOUR = 120;

/**
 * Refuses a token's message over the limit, since its client can be told to wait. Other sources' messages are ignored.
 */
export async function requireWithinTokenRate({ db, now }: Tx, outsider: string, threadId: string): Promise<void> {
  const recent = await db
    .selectFrom("triggers")
    .select("threadId")
    .where("threadId", "in", threadsFor(db, outsider))
    .where("receivedAt", ">", now - HOUR_MS)
    .execute();
  if (recent.length < PER_TOKEN_HOUR && recent.filter((one) => one.threadId === threadId).length < PER_HOUR.outsider)
    return;
  throw new Rejection(
    "too_many",
    `This token may send ${PER_TOKEN_HOUR} messages an hour, and ${PER_HOUR.outsider} to one thread. Try again later.`,
  );
}

/** If the thread is over its hourly limit for such triggers, returns the reason. The owner is told once an hour. */
export async function overLimit(
  tx: Tx,
  { source, threadId, trust, kind }: Pick<Trigger, "source" | "threadId" | "trust" | "kind">,
): Promise<string | undefined> {
  const last = await tx.db
    .selectFrom("triggers")
    .select("id")
    .where("threadId", "=", threadId)
    .where("route", "in", ["router", "workers", "candidate"])
    .where("receivedAt", ">", tx.now - HOUR_MS)
    .where("trust", "=", trust)
    .where("kind", "=", kind)
    // A candidate counts only if it was acted on. Until then it costs little and can't start a loop.
    .where((row) => row.or([row("route", "!=", "candidate"), row("outcome", "in", ["task", "replied"])]))
    .limit(1)
    .offset(PER_HOUR[trust] - 1)
    .executeTakeFirst();
  if (!last) return undefined;
  const why = `Its thread has had ${PER_HOUR[trust]} in an hour.`;
  const key = `limited ${threadId}`;
  if (Number(await readSaved(tx.db, source, key)) > tx.now - HOUR_MS) return why;
  await save(tx, source, key, String(tx.now));
  const notice = `${threadId} has had ${PER_HOUR[trust]} ${kind}s in an hour, so I'm ignoring more for now. \`farhand triggers\` lists them.`;
  await announce(tx, MAIN_THREAD, notice);
  return why;
}
