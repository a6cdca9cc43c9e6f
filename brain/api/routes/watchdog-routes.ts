import { z } from "zod";
import { isoTime, optionalTime } from "../../../common/api/views.ts";
import { IncidentView, ProposalView, QuestionView, WatchdogView } from "../../../common/api/watchdog-views.ts";
import { decideProposal, diffOf, getProposal, PROPOSAL_DECISIONS, type Proposal } from "../../memory/tuning.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Db, Tx } from "../../store/store.ts";
import { repairsOf } from "../../watchdog/incidents.ts";
import { askWatchdog } from "../../watchdog/session.ts";
import { lastLook, patienceSeconds } from "../../watchdog/silence.ts";
import { pageOf, paging } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

/**
 * This function and the next two are also used by the CLI, which reads the database directly while the brain is down.
 */
export async function incidentViews(db: Db, limit: number): Promise<IncidentView[]> {
  const rows = await db
    .selectFrom("incidents")
    .selectAll()
    .orderBy("closedAt", (order) => order.desc().nullsFirst())
    .orderBy("openedAt", "desc")
    .limit(limit)
    .execute();
  return rows.map(({ id, kind, state, text, sessionId, openedAt, closedAt, ...incident }) => ({
    ...{ id, kind, state, text, session: sessionId ?? undefined, repairs: repairsOf(incident) },
    ...{ openedAt: isoTime(openedAt), closedAt: optionalTime(closedAt) },
  }));
}

export async function questionView(db: Db, id: string, now: number): Promise<QuestionView> {
  const question = await db.selectFrom("questions").select(["text", "answer"]).where("id", "=", id).executeTakeFirst();
  if (!question) throw new Rejection("not_found", `There is no question "${id}".`);
  return { id, text: question.text, answer: question.answer ?? undefined, watchdog: await watchdogView(db, now) };
}

export async function putQuestion(tx: Tx, text: string): Promise<QuestionView> {
  if (!(await watchdogView(tx.db, tx.now)).running)
    throw new Rejection("conflict", "No Watchdog is running. Start one with `farhand watchdog`.");
  return questionView(tx.db, await askWatchdog(tx, text), tx.now);
}

async function watchdogView(db: Db, now: number) {
  const look = await lastLook(db);
  return {
    running: look !== undefined && now - look.at < 1000 * patienceSeconds(look),
    lastLookAt: optionalTime(look?.at ?? null),
  };
}

function proposalView({ id, target, state, version, why, createdAt, decidedAt, ...texts }: Proposal): ProposalView {
  return {
    id,
    target,
    state,
    version: version ?? undefined,
    why,
    diff: diffOf(texts),
    createdAt: isoTime(createdAt),
    decidedAt: optionalTime(decidedAt),
  };
}

export const watchdogRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/watchdog",
    id: "getWatchdog",
    openTo: ["read"],
    summary: "Learn whether a Watchdog is looking.",
    answer: WatchdogView,
    handle: ({ store }) => watchdogView(store.db, store.now()),
  }),

  defineRoute({
    method: "get",
    path: "/v1/incidents",
    id: "listIncidents",
    openTo: ["read"],
    summary: "List the open incidents, and then the latest closed ones.",
    query: z.object({ limit: paging.limit }),
    answer: pageOf(IncidentView),
    handle: async ({ store, query }) => ({ items: await incidentViews(store.db, query.limit) }),
  }),

  defineRoute({
    method: "post",
    path: "/v1/watchdog/questions",
    id: "askWatchdog",
    summary: "Ask the Watchdog something. Answered once the question is stored.",
    status: 202,
    body: z.strictObject({ text: z.string().trim().min(1).max(10_000) }),
    answer: QuestionView,
    async handle({ change, agent, body }) {
      if (typeof agent === "string") throw new Rejection("conflict", agent);
      return change((tx) => putQuestion(tx, body.text));
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/watchdog/questions/{id}",
    id: "getWatchdogQuestion",
    openTo: ["read"],
    summary: "A question, with its answer once there is one.",
    answer: QuestionView,
    handle: ({ store, params }) => questionView(store.db, params.id, store.now()),
  }),

  defineRoute({
    method: "get",
    path: "/v1/proposals",
    id: "listProposals",
    openTo: ["read"],
    summary: "List the Watchdog's proposals, newest first.",
    query: z.object({ limit: paging.limit }),
    answer: pageOf(ProposalView),
    async handle({ store: { db }, query: { limit } }) {
      return {
        items: (await db.selectFrom("proposals").selectAll().orderBy("createdAt", "desc").limit(limit).execute()).map(
          proposalView,
        ),
      };
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/proposals/{id}",
    id: "getProposal",
    openTo: ["read"],
    summary: "A proposal, with its diff.",
    answer: ProposalView,
    handle: async ({ store, params }) => proposalView(await getProposal(store.db, params.id)),
  }),

  defineRoute({
    method: "post",
    path: "/v1/proposals/{id}",
    id: "decideProposal",
    summary: "Approve a proposal, which applies it at once; reject it; or roll an applied one back.",
    body: z.strictObject({ decision: z.enum(PROPOSAL_DECISIONS) }),
    answer: ProposalView,
    handle: ({ change, params, body }) =>
      change(async (tx) => proposalView(await decideProposal(tx, params.id, body.decision))),
  }),
];
