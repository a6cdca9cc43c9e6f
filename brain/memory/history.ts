import { containsAll, snippetOf } from "../store/search.ts";
import type { Db } from "../store/store.ts";
import { threadsServedBy } from "../threads/routers.ts";

export interface Memory {
  kind: "task" | "message";
  /** The task's id, or the thread's. */
  id: string;
  at: number;
  /** The task's title and state, or who wrote the message. */
  about: string;
  snippet: string;
}

/**
 * The newest tasks and messages that contain every word of the query. These are kept longer than sessions' logs. With
 * `sharedRouter`, only that Router's threads are searched.
 */
export async function searchHistory(db: Db, query: string, limit: number, sharedRouter?: string): Promise<Memory[]> {
  const served = threadsServedBy(db, sharedRouter ?? "");
  const words = query.split(/\s+/).filter(Boolean);
  const tasks = await db
    .selectFrom("tasks")
    .selectAll()
    .where(containsAll(["title", "brief", "note"], words))
    .$if(sharedRouter !== undefined, (found) => found.where("threadId", "in", served))
    .orderBy("createdAt", "desc")
    .limit(limit)
    .execute();
  const messages = await db
    .selectFrom("messages")
    .selectAll()
    .where(containsAll(["text"], words))
    .$if(sharedRouter !== undefined, (found) => found.where("threadId", "in", served))
    .orderBy("at", "desc")
    .limit(limit)
    .execute();
  const snippet = (text: string) => snippetOf(text, query).snippet;
  const found: Memory[] = [
    ...tasks.map(
      ({ id, createdAt, title, state, brief, note }): Memory => ({
        kind: "task",
        id,
        at: createdAt,
        about: `"${title}", ${state}`,
        snippet: snippet(`${note ?? ""}\nBrief: ${brief}`.trim()),
      }),
    ),
    ...messages.map(
      ({ threadId, at, author, text }): Memory => ({
        kind: "message",
        id: threadId,
        at,
        about: `from the ${author}`,
        snippet: snippet(text),
      }),
    ),
  ];
  return found.sort((a, b) => b.at - a.at).slice(0, limit);
}
