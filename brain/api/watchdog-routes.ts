import { z } from "zod";
import { decideProposal, diffOf, getProposal, PROPOSAL_DECISIONS, type Proposal } from "../memory/tuning.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Tx } from "../store/store.ts";
import { INCIDENT_KINDS, INCIDENT_STATES, PROPOSAL_STATES } from "../store/watchdog-tables.ts";
import { repairsOf } from "../watchdog/incidents.ts";
import { askWatchdog } from "../watchdog/session.ts";
import { lastLook, patienceSeconds } from "../watchdog/silence.ts";
import { pageOf, paging } from "./paging.ts";
import { defineRoute } from "./route.ts";
import { isoTime, optionalTime } from "./views.ts";

const time = z.iso.datetime();

const IncidentView = z.object({
  id: z.string(),
  kind: z.enum(INCIDENT_KINDS),
  state: z.enum(INCIDENT_STATES),
  text: z.string(),
  session: z.string().optional(),
  repairs: z.array(z.string()),
  openedAt: time,
  closedAt: time.optional(),
});
export type IncidentView = z.infer<typeof IncidentView>;

const WatchdogView = z.object({ running: z.boolean(), lastLookAt: time.optional() });
const QuestionView = z.object({
  id: z.string(),
  text: z.string(),
  answer: z.string().optional(),
  watchdog: WatchdogView,
});
export type QuestionView = z.infer<typeof QuestionView>;

const ProposalView = z.object({
  id: z.string(),
  target: z.string(),
  state: z.enum(PROPOSAL_STATES),
  version: z.int().optional().describe("Of its target, counted from the first change that was applied."),
  why: z.string(),
  diff: z.string(),
  createdAt: time,
  decidedAt: time.optional(),
});
export type ProposalView = z.infer<typeof ProposalView>;

/** These three also serve a client beside the database, while the brain is down. */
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
    summary: "Learn whether a Watchdog is looking.",
    answer: WatchdogView,
    handle: ({ store }) => watchdogView(store.db, store.now()),
  }),

  defineRoute({
    method: "get",
    path: "/v1/incidents",
    summary: "List the open incidents, and then the latest closed ones.",
    query: z.object({ limit: paging.limit }),
    answer: pageOf(IncidentView),
    handle: async ({ store, query }) => ({ items: await incidentViews(store.db, query.limit) }),
  }),

  defineRoute({
    method: "post",
    path: "/v1/watchdog/questions",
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
    summary: "A question, with its answer once there is one.",
    answer: QuestionView,
    handle: ({ store, params }) => questionView(store.db, params.id, store.now()),
  }),

  defineRoute({
    method: "get",
    path: "/v1/proposals",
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
    summary: "A proposal, with its diff.",
    answer: ProposalView,
    handle: async ({ store, params }) => proposalView(await getProposal(store.db, params.id)),
  }),

  defineRoute({
    method: "post",
    path: "/v1/proposals/{id}",
    summary: "Approve a proposal, which applies it at once; reject it; or roll an applied one back.",
    body: z.strictObject({ decision: z.enum(PROPOSAL_DECISIONS) }),
    answer: ProposalView,
    handle: ({ change, params, body }) =>
      change(async (tx) => proposalView(await decideProposal(tx, params.id, body.decision))),
  }),
];
