import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { Store, Tx } from "../store/store.ts";
import { DIRECT_CHANNEL, recordMessage } from "./threads.ts";

/** With the waits below, about a day. */
const MAX_ATTEMPTS = 300;
const FIRST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 5 * 60_000;

export interface Channel {
  name: string;
  /** May be called again for the same `id` after a crash or a failure. */
  send(post: { id: number; thread: string; text: string }): Promise<void>;
}

/** Clients read the thread's record and the feed, so there is nowhere else to send a post. */
export const directChannel: Channel = { name: DIRECT_CHANNEL, send: async () => {} };

/** Queues a post as part of the transaction that decided on it. */
export async function post(tx: Tx, threadId: string, text: string): Promise<void> {
  await tx.db.insertInto("outbox").values({ threadId, text, createdAt: tx.now, dueAt: tx.now }).execute();
  tx.hint("outbox");
}

/** Sends the oldest waiting post of each of the channel's threads, so that a thread's posts keep their order. */
export async function deliverPosts(store: Store, channel: Channel): Promise<void> {
  const oldest = store.db
    .selectFrom("outbox")
    .select((row) => row.fn.min("id").as("id"))
    .where("state", "=", "waiting")
    .groupBy("threadId");
  const due = await store.db
    .selectFrom("outbox")
    .innerJoin("threads", "threads.id", "outbox.threadId")
    .select(["outbox.id", "threadId as thread", "text", "attempts"])
    .where("outbox.id", "in", oldest)
    .where("channel", "=", channel.name)
    .where((row) => row.or([row("attempts", "=", 0), row("dueAt", "<=", store.now())]))
    .orderBy("outbox.id")
    .execute();

  for (const { attempts, ...sending } of due) {
    const failure = await channel.send(sending).then(() => undefined, messageOf);
    await store.transact(async (tx) => {
      const state = failure === undefined ? "delivered" : attempts + 1 < MAX_ATTEMPTS ? "waiting" : "abandoned";
      const dueAt = tx.now + Math.min(FIRST_WAIT_MS * 2 ** attempts, LONGEST_WAIT_MS);
      const changed = await tx.db
        .updateTable("outbox")
        .set({ state, attempts: attempts + 1, dueAt })
        .where("id", "=", sending.id)
        .where("state", "=", "waiting")
        .returning("id")
        .executeTakeFirst();
      if (changed && state === "delivered") await recordMessage(tx, sending.thread, "agent", sending.text);
      if (state !== "waiting") tx.hint("outbox");
      if (failure !== undefined) log.warn("Can't deliver a post", { thread: sending.thread, state, cause: failure });
    });
  }
}
