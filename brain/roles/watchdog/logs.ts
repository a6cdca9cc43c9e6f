/** The Watchdog's read-only tools. Everything that they return is quoted as data. */
import { z } from "zod";
import { clipped } from "../../loop/project.ts";
import { defineTool, type Outcome } from "../../loop/tool.ts";
import { listMachines } from "../../machines/machines.ts";
import { wordsOf } from "../../sessions/events.ts";
import { eventRows, type Found, parseEvent, searchEvents } from "../../sessions/log.ts";
import { getSession, ROUTER_SESSION } from "../../sessions/sessions.ts";
import { containsAll, snippetOf } from "../../store/search.ts";
import type { Db } from "../../store/store.ts";
import { asData } from "../../threads/as-data.ts";
import { SUSPICIONS, triggerRows } from "../../triggers/hindsight.ts";

const LISTED = 20;
const SEARCHED = { sessions: 10, events: 2000 };
const CLIP = { listed: 400, alone: 8000 };

const timeOf = (ms: number) => new Date(ms).toISOString().replace(/\.\d+/, "");
const quoted = (lines: string[]): Outcome => ({
  result: lines.length > 0 ? asData("outsider", lines.join("\n")) : "Nothing.",
  wake: true,
});
const short = (text: string | null) => clipped(text ?? "", 200, undefined);
const query = z.string().trim().min(1).max(200).optional();

export const overview = defineTool({
  name: "overview",
  description: "List the latest tasks, or those that hold some words, with the latest incidents and the machines.",
  args: { query },
  async run({ tx: { db } }, args) {
    const tasks = await db
      .selectFrom("tasks")
      .selectAll()
      .$if(args.query !== undefined, (all) =>
        all.where(containsAll(["title", "brief", "note"], args.query?.split(/\s+/) ?? [])),
      )
      .orderBy("createdAt", "desc")
      .limit(LISTED)
      .execute();
    const incidents = await db
      .selectFrom("incidents")
      .selectAll()
      .orderBy("openedAt", "desc")
      .limit(LISTED / 2)
      .execute();
    return quoted([
      ...tasks.map(
        ({ id, title, state, note, createdAt }) =>
          `${id} "${title}", from ${timeOf(createdAt)}, ${state}: ${short(note)}`,
      ),
      ...incidents.map(({ state, text, openedAt }) => `Incident, from ${timeOf(openedAt)}, ${state}: ${short(text)}`),
      ...(await listMachines(db))
        .slice(0, LISTED)
        .map(
          ({ name, linkId, presenceAt }) =>
            `Machine ${name}: ${linkId ? "online" : "offline"} since ${timeOf(presenceAt)}`,
        ),
    ]);
  },
});

export const events = defineTool({
  name: "events",
  description:
    "Read the last events of a session: router, or a task's id. Or those before one, one whole, or recent ones that hold some words.",
  args: {
    session: z.string().optional(),
    before: z
      .int()
      .min(1)
      .max(2 ** 31 - 1)
      .optional(),
    event: z
      .int()
      .min(1)
      .max(2 ** 31 - 1)
      .optional(),
    query,
  },
  async run({ tx: { db } }, { session, before, event, query }) {
    if (query) return quoted(await search(db, query, session));
    const { id, lastSeq } = await getSession(db, session ?? "");
    const last = event ?? (before ? before - 1 : lastSeq);
    const rows = await eventRows(db, id)
      .where("seq", "<=", last)
      .where("seq", ">", last - (event ? 1 : LISTED))
      .orderBy("seq")
      .execute();
    return quoted(
      rows.map((row) => {
        const read = parseEvent(row);
        const words =
          read && (event || read.kind !== "setup")
            ? clipped(wordsOf(read), event ? CLIP.alone : CLIP.listed, undefined)
            : "";
        return `${id}#${row.seq} ${timeOf(row.at)} ${read?.kind ?? "damaged"}: ${words}`;
      }),
    );
  },
});

/** The brain waits while a tool runs, so only the recent end of the logs is searched. */
async function search(db: Db, words: string, session: string | undefined): Promise<string[]> {
  const latest = db
    .selectFrom("sessions")
    .selectAll()
    .where((row) => row.or([row("role", "=", "worker"), row("audience", "is not", null)]))
    .orderBy("createdAt", "desc")
    .limit(SEARCHED.sessions);
  const sessions = session
    ? [await getSession(db, session)]
    : [await getSession(db, ROUTER_SESSION), ...(await latest.execute())];
  const found: Found[] = [];
  for (const { id, lastSeq } of sessions) {
    const after = lastSeq - Math.floor(SEARCHED.events / sessions.length);
    found.push(
      ...(await searchEvents(db, words, {
        session: id,
        after,
        kinds: ["input", "result", "reply", "failure"],
        limit: LISTED,
      })),
    );
  }
  return found
    .sort((a, b) => b.at - a.at)
    .slice(0, LISTED)
    .map(
      ({ session, at, event }) =>
        `${session}#${event.seq} ${timeOf(at)} ${event.kind}: ${snippetOf(wordsOf(event), words).snippet}`,
    );
}

export const triggers = defineTool({
  name: "triggers",
  description: "List the latest triggers with what became of them, or only those that seem false or missed.",
  args: { suspect: z.enum(SUSPICIONS).optional() },
  async run({ tx }, { suspect }) {
    const rows = await triggerRows(tx.db, suspect).limit(LISTED).execute();
    return quoted(
      rows.map(
        ({ receivedAt, threadId, sender, outcome, why, text }) =>
          `${timeOf(receivedAt)} ${threadId} from ${sender}, ${outcome} (${why}): ${short(text)}`,
      ),
    );
  },
});
