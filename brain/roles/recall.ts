import { z } from "zod";
import { defineTool, type Tool } from "../loop/tool.ts";
import { wordsOf } from "../sessions/events.ts";
import { findEvent, searchEvents } from "../sessions/log.ts";
import { Rejection } from "../store/rejection.ts";
import { snippetOf } from "../store/search.ts";
import type { Db } from "../store/store.ts";

const PAGE_LENGTH = 8000;
export const MAX_FOUND = 10;

/**
 * Makes the tool that reads events which have left the session's window. It reads only the session's own log, unless
 * `beyond` adds other places to a search.
 */
export function recallTool(
  description: string,
  beyond: (db: Db, query: string, session: string) => Promise<string[]> = async () => [],
): Tool {
  return defineTool({
    name: "recall",
    description,
    args: {
      query: z.string().trim().min(1).max(200).optional(),
      event: z
        .int()
        .min(1)
        .max(2 ** 31 - 1)
        .optional(),
      offset: z.int().min(0).optional(),
    },
    async run({ tx: { db }, session, reply }, { query, event, offset = 0 }) {
      if (event !== undefined) return { result: await readEvent(db, session, event, query, offset), wake: true };
      if (query === undefined) throw new Rejection("invalid", "Give a query, an event, or both.");
      const found = await searchEvents(db, query, {
        session,
        kinds: ["input", "result", "reply"],
        limit: MAX_FOUND + 1,
      });
      const lines = found
        .filter(({ event }) => event.seq !== reply)
        .map(({ event }) => {
          const { offset, snippet } = snippetOf(wordsOf(event), query);
          return `Event ${event.seq}, offset ${offset}: ${snippet}`;
        });
      return {
        result: [...lines, ...(await beyond(db, query, session))].join("\n") || "Nothing holds all of those words.",
        wake: true,
      };
    },
  });
}

async function readEvent(
  db: Db,
  session: string,
  seq: number,
  query: string | undefined,
  offset: number,
): Promise<string> {
  const event = await findEvent(db, session, seq);
  if (!event) throw new Rejection("not_found", `Your log has no event ${seq}, or no longer has it.`);
  const text = wordsOf(event);
  const match = query === undefined ? offset : text.toLowerCase().indexOf(query.toLowerCase(), offset);
  if (match < 0) return `Event ${seq} doesn't hold that after offset ${offset}.`;
  const start = query === undefined ? offset : Math.max(offset, match - 200);
  const end = Math.min(text.length, start + (query === undefined ? PAGE_LENGTH : 1000));
  return `[Event ${seq}, offsets ${Math.min(start, end)} to ${end} of ${text.length}]\n${text.slice(start, end)}`;
}
