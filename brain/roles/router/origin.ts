import type { Turn } from "../../loop/tool.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Origin } from "../../tasks/tasks.ts";
import { readInbox } from "../../triggers/inbox.ts";
import { getThread } from "../../triggers/threads.ts";

/** Set by code, never by the model: the lowest trust among all that the Router has read and not yet dealt with. */
export async function originOf({ tx, read }: Turn): Promise<Origin> {
  const items = await readInbox(tx.db, read);
  const triggerIds = new Set(items.flatMap(({ triggerId }) => triggerId ?? []));
  // Work that follows from a task's report goes back to whoever asked for that task.
  for (const taskId of items.flatMap((item) => item.taskId ?? [])) {
    const causes = await tx.db.selectFrom("taskTriggers").select("triggerId").where("taskId", "=", taskId).execute();
    for (const { triggerId } of causes) triggerIds.add(triggerId);
  }
  const trusted = items.length > 0 && items.every(({ trust }) => trust === "owner");
  return { trust: trusted ? "owner" : "outsider", triggerIds: [...triggerIds] };
}

/** The thread that the call names, or else the one that the newest events share. */
export async function threadFor({ tx, since, read }: Turn, named: string | undefined): Promise<string> {
  if (named) return (await getThread(tx.db, named)).id;
  const items = await readInbox(tx.db, read);
  const newest = items.filter(({ seq }) => seq > since);
  const [only, ...others] = new Set((newest.length > 0 ? newest : items).map(({ threadId }) => threadId));
  if (only && others.length === 0) return only;
  throw new Rejection("invalid", only ? `Say which thread: ${[only, ...others].join(" or ")}.` : "Say which thread.");
}
