import { newId } from "../store/ids.ts";
import type { Tx } from "../store/store.ts";
import type { Trust } from "../store/tables.ts";
import { tellRouter } from "./inbox.ts";
import { post } from "./outbox.ts";
import { openThread, recordMessage } from "./threads.ts";

export interface Trigger {
  source: string;
  /** The source's own id for it. A trigger that comes again with the same one is dropped. */
  sourceId: string;
  thread: string;
  channel: string;
  trust: Trust;
  text: string;
}

/** A trigger as the Router reads it. */
export const messageText = (trust: Trust, thread: string, text: string) =>
  `[Message from ${trust === "owner" ? "the owner" : "an outsider"} in thread ${thread}]\n${text}`;

/**
 * Stores a trigger once and hands it to the Router. A source acknowledges it after the transaction commits.
 * With `refusal`, the thread is told that instead, and the Router hears nothing.
 */
export async function receiveTrigger(tx: Tx, trigger: Trigger, refusal?: string): Promise<string> {
  const { source, sourceId, thread: threadId, trust, text } = trigger;
  const known = await tx.db
    .selectFrom("triggers")
    .select("id")
    .where("source", "=", source)
    .where("sourceId", "=", sourceId)
    .executeTakeFirst();
  if (known) return known.id;

  const id = newId("trigger");
  await openThread(tx, threadId, trigger.channel);
  await tx.db
    .insertInto("triggers")
    .values({ id, source, sourceId, threadId, trust, text, receivedAt: tx.now })
    .execute();
  await recordMessage(tx, threadId, "user", text);
  if (refusal) {
    await post(tx, threadId, refusal);
  } else {
    await tellRouter(
      tx,
      { source: "trigger", text: messageText(trust, threadId, text) },
      { threadId, trust, triggerId: id },
    );
  }
  return id;
}
