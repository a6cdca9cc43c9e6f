import { z } from "zod";
import {
  EventView,
  FoundEventView,
  OutlineView,
  ReplayView,
  RequestView,
  SessionView,
} from "../../../common/api/session-views.ts";
import { isoTime, optionalTime } from "../../../common/api/views.ts";
import { rebuildStep, replay } from "../../loop/rebuild.ts";
import { wordsOf } from "../../sessions/events.ts";
import { eventRows, parseEvent, searchEvents } from "../../sessions/log.ts";
import { getSession, isWoken, waitsForOwner } from "../../sessions/sessions.ts";
import { snippetOf } from "../../store/search.ts";
import type { Db } from "../../store/store.ts";
import type { Row } from "../../store/tables.ts";
import { pageOf, paging, searching, seqNumber, toPage } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

/** An event may hold a hundred kilobytes. */
const EVENTS_PER_PAGE = 200;
const OUTLINE = { perPage: 1000, length: 120 };

const sessionRows = (db: Db) =>
  db.selectFrom("sessions").leftJoin("tasks", "tasks.id", "sessions.id").selectAll("sessions").select("title");

function sessionView(session: Row<"sessions"> & { title: string | null }): SessionView {
  const { id, role, state, title, audience, part, model, forkOf, forkStep, lastSeq, prunedSeq } = session;
  return {
    ...{ id, role, state, lastSeq, prunedSeq },
    idle: !isWoken(session) || waitsForOwner(session),
    title: title ?? (audience === null ? undefined : `Router for ${audience}${part ? `, ${part}` : ""}`),
    model: model ?? undefined,
    fork: forkOf === null || forkStep === null ? undefined : { of: forkOf, step: forkStep },
    createdAt: optionalTime(session.createdAt || null),
    endedAt: optionalTime(session.endedAt),
  };
}

export async function viewOfSession(db: Db, id: string): Promise<SessionView> {
  await getSession(db, id);
  return sessionView(await sessionRows(db).where("sessions.id", "=", id).executeTakeFirstOrThrow());
}

export const sessionRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/sessions",
    id: "listSessions",
    openTo: ["read"],
    summary: "List sessions, newest first. A task's has the task's id, and the owner's Router's is `router`.",
    query: z.object(paging),
    answer: pageOf(SessionView),
    async handle({ store: { db }, query: { limit, after } }) {
      let query = sessionRows(db)
        .orderBy("sessions.createdAt", "desc")
        .orderBy("sessions.id", "desc")
        .limit(limit + 1);
      if (after) {
        const { createdAt, id } = await getSession(db, after);
        query = query.where((row) =>
          row(row.refTuple("sessions.createdAt", "sessions.id"), "<", row.tuple(createdAt, id)),
        );
      }
      return toPage(await query.execute(), limit, sessionView, ({ id }) => id);
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/sessions/{id}",
    id: "getSession",
    openTo: ["read"],
    summary: "Look at a session.",
    answer: SessionView,
    handle: ({ store, params }) => viewOfSession(store.db, params.id),
  }),

  defineRoute({
    method: "get",
    path: "/v1/sessions/{id}/events",
    id: "listSessionEvents",
    openTo: ["read"],
    summary: "Read a session's log, oldest first.",
    query: z.object({
      after: seqNumber.default(0),
      limit: z.coerce.number().int().min(1).max(EVENTS_PER_PAGE).default(EVENTS_PER_PAGE),
    }),
    answer: pageOf(EventView),
    async handle({ store: { db }, params: { id }, query: { after, limit } }) {
      await getSession(db, id);
      const rows = await eventRows(db, id)
        .where("seq", ">", after)
        .orderBy("seq")
        .limit(limit + 1)
        .execute();
      const view = (row: (typeof rows)[number]): EventView => ({
        ...(parseEvent(row) ?? { kind: "damaged", seq: row.seq, text: row.body }),
        at: isoTime(row.at),
      });
      return toPage(rows, limit, view, ({ seq }) => String(seq));
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/sessions/{id}/outline",
    id: "getSessionOutline",
    openTo: ["read"],
    summary: "Read a line for each event of a session's log, oldest first.",
    query: z.object({ after: seqNumber.default(0) }),
    answer: pageOf(OutlineView),
    async handle({ store: { db }, params: { id }, query: { after } }) {
      await getSession(db, id);
      const rows = await eventRows(db, id)
        .where("seq", ">", after)
        .orderBy("seq")
        .limit(OUTLINE.perPage + 1)
        .execute();
      const view = (row: (typeof rows)[number]): OutlineView => {
        const event = parseEvent(row);
        const source = event?.kind === "input" ? event.source : (event?.kind ?? "damaged");
        // Drop the "[Message from ...]" header, which is much the same in most events.
        const text = (event ? wordsOf(event) : "").slice(0, 4 * OUTLINE.length).replace(/^\[Message from .*\]\n/, "");
        const call = event && "program" in event ? event.number : undefined;
        return {
          seq: row.seq,
          at: isoTime(row.at),
          source,
          text: text.replace(/\s+/g, " ").slice(0, OUTLINE.length),
          call,
        };
      };
      return toPage(rows, OUTLINE.perPage, view, ({ seq }) => String(seq));
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/events",
    id: "searchEvents",
    openTo: ["read"],
    summary: "Search the logs for events that hold every word, newest first.",
    query: z.object({ ...searching, session: z.string().optional() }),
    answer: pageOf(FoundEventView),
    async handle({ store: { db }, query: { q, limit, session } }) {
      if (session) await getSession(db, session);
      const found = await searchEvents(db, q, { session, limit });
      return {
        items: found.map(({ session, at, event }) => ({
          session,
          seq: event.seq,
          kind: event.kind,
          at: isoTime(at),
          snippet: snippetOf(wordsOf(event), q).snippet,
        })),
      };
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/sessions/{id}/request",
    id: "getSessionRequest",
    openTo: ["read"],
    summary: "Rebuild the request of a step, in its provider-neutral form.",
    query: z.object({ step: seqNumber.describe("The event that records the model call.") }),
    answer: RequestView,
    async handle({ store: { db }, params, query }) {
      const { request, requestHash, matches } = await rebuildStep(db, await getSession(db, params.id), query.step);
      return { request: { ...request }, requestHash, matches };
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/sessions/{id}/replay",
    id: "replaySession",
    openTo: ["read"],
    summary: "Rebuild a page of a session's requests and check each against its recorded hash. No model or job runs.",
    query: z.object({ after: seqNumber.default(0) }),
    answer: ReplayView,
    handle: async ({ store: { db }, params, query }) => replay(db, await getSession(db, params.id), query.after),
  }),
];
