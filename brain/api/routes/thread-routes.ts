import { sql } from "kysely";
import { z } from "zod";
import { ThreadView } from "../../../common/api/thread-views.ts";
import { isoTime } from "../../../common/api/views.ts";
import type { Db } from "../../store/store.ts";
import { getThread } from "../../threads/threads.ts";
import { pageOf, paging, toPage } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

const TITLE_LENGTH = 100;

async function foldersOf(db: Db, threads: string[]): Promise<Map<string, string | null>> {
  if (threads.length === 0) return new Map();
  const rows = await db
    .selectFrom("triggers")
    .select(({ fn }) => ["threadId", fn.max("folder").as("folder")])
    .where("threadId", "in", threads)
    .groupBy("threadId")
    .execute();
  return new Map(rows.map(({ threadId, folder }) => [threadId, folder]));
}

export const threadRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/threads",
    id: "listThreads",
    openTo: ["read"],
    summary: "List threads, starting with the one that last got a message.",
    query: z.object({
      ...paging,
      prefix: z.string().max(200).default("").describe("Only those whose id starts with this."),
    }),
    answer: pageOf(ThreadView),
    async handle({ store: { db }, query: { limit, after, prefix } }) {
      let query = db
        .selectFrom("threads")
        .select(["id", "heardAt"])
        .select(({ selectFrom }) =>
          selectFrom("messages")
            .select(sql<string>`substr(text, 1, ${sql.lit(TITLE_LENGTH)})`.as("start"))
            .whereRef("messages.threadId", "=", "threads.id")
            .orderBy("position")
            .limit(1)
            .as("title"),
        )
        .where(sql`substr(id, 1, ${sql.lit([...prefix].length)})`, "=", prefix)
        .orderBy("heardAt", "desc")
        .orderBy("id", "desc")
        .limit(limit + 1);
      if (after) {
        const { heardAt, id } = await getThread(db, after);
        query = query.where((row) => row(row.refTuple("heardAt", "id"), "<", row.tuple(heardAt, id)));
      }
      const rows = await query.execute();
      const ids = rows.map(({ id }) => id);
      const folders = await foldersOf(db, ids);
      return toPage(
        rows,
        limit,
        ({ id, title, heardAt }) => ({
          id,
          title: (title ?? "").replace(/\s+/g, " ").trim(),
          folder: folders.get(id) ?? undefined,
          heardAt: isoTime(heardAt),
        }),
        ({ id }) => id,
      );
    },
  }),
];
