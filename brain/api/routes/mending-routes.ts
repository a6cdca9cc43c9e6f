/** The routes that act on a session: forks, probes and repairs. */
import { z } from "zod";
import { DiagnosisView, ProbeView, SessionView } from "../../../common/api/session-views.ts";
import { diagnose, isRepairable, probe, repair } from "../../loop/doctor.ts";
import { forkPointAt, runTrial } from "../../loop/fork.ts";
import { getSession } from "../../sessions/sessions.ts";
import { Rejection } from "../../store/rejection.ts";
import { forkTask } from "../../tasks/fork-task.ts";
import { getTask, releaseTask } from "../../tasks/tasks.ts";
import { setInboxAside } from "../../triggers/inbox.ts";
import { asRejection } from "../http/failure.ts";
import { seqNumber } from "../http/paging.ts";
import { type Agent, defineRoute } from "../http/route.ts";
import { MessageText } from "./message-routes.ts";
import { viewOfSession } from "./session-routes.ts";

function required(agent: Agent | string): Agent {
  if (typeof agent === "string") throw new Rejection("conflict", agent);
  return agent;
}

export const mendingRoutes = [
  defineRoute({
    method: "post",
    path: "/v1/sessions/{id}/fork",
    id: "forkSession",
    summary:
      "Take a step again in a new session. A task's fork is a new task. A trial is one model call whose tools don't run.",
    body: z.strictObject({
      step: seqNumber,
      instruction: MessageText.optional(),
      model: z.string().trim().min(1).max(200).optional(),
      trial: z
        .boolean()
        .optional()
        .describe("Always so for a session that isn't a task's. Answered once the model has."),
    }),
    answer: SessionView,
    async handle({ store, agent, change, signal, params, body: { step, trial, ...changed } }) {
      const { roleOf, checkModel } = required(agent);
      const parent = await getSession(store.db, params.id);
      if (changed.model) checkModel(parent.role, changed.model);
      const id =
        trial || !parent.id.startsWith("task_")
          ? await runTrial(store, await roleOf(store.db, parent), parent, step, changed, signal).catch(asRejection)
          : await change(
              async (tx) => (await forkTask(tx, (await forkPointAt(tx.db, parent, step)).point, changed)).id,
            );
      return viewOfSession(store.db, id);
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/sessions/{id}/diagnosis",
    id: "diagnoseSession",
    openTo: ["read"],
    summary: "Learn what is wrong with a session, if anything. No model is called.",
    answer: DiagnosisView,
    handle: ({ store, params }) =>
      store.transact(async ({ db }) => {
        const session = await getSession(db, params.id);
        const diagnosis = await diagnose(db, session);
        return { ...diagnosis, repairable: session.state !== "ended" && isRepairable(diagnosis) };
      }),
  }),

  defineRoute({
    method: "post",
    path: "/v1/sessions/{id}/probe",
    id: "probeSession",
    summary:
      "Send a harmless request on top of a session's history, and the same in a fresh session. The log is unchanged.",
    body: z.strictObject({}),
    answer: ProbeView,
    async handle({ store: { db }, agent, params, signal }) {
      const session = await getSession(db, params.id);
      return probe(db, await required(agent).roleOf(db, session), session, signal).catch(asRejection);
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/sessions/{id}/repair",
    id: "repairSession",
    summary: "Start a failing or damaged session's window afresh, by appending a compaction, and resume it.",
    body: z.strictObject({}),
    answer: SessionView,
    async handle({ store, agent, change, params: { id } }) {
      await change(async (tx) => {
        const session = await getSession(tx.db, id);
        if (session.state === "ended")
          throw new Rejection("conflict", `${id} has ended. Fork it to go on from one of its steps.`);
        const diagnosis = await diagnose(tx.db, session);
        if (!isRepairable(diagnosis))
          throw new Rejection("conflict", `There is nothing in its log to repair. ${diagnosis.text}`);
        const withhold = diagnosis.condition === "failing";
        if (session.role === "worker") await releaseTask(tx, await getTask(tx.db, id));
        if (withhold) await setInboxAside(tx, id);
        await repair(tx, await required(agent).roleOf(tx.db, session), await getSession(tx.db, id), withhold);
      });
      return viewOfSession(store.db, id);
    },
  }),
];
