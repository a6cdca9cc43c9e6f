import { z } from "zod";
import { ModelView, TrialView } from "../../../common/api/dashboard-views.ts";
import { ModelChange } from "../../models/choice.ts";
import { Rejection } from "../../store/rejection.ts";
import { defineRoute } from "../http/route.ts";

/** A client that disconnects cancels its model test. Report that as a conflict, and not as an internal error. */
const unlessCancelled = (signal: AbortSignal) => (error: unknown) =>
  Promise.reject(error === signal.reason ? new Rejection("conflict", "It was cancelled.") : error);

export const modelRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/model",
    id: "getModel",
    openTo: ["read"],
    summary: "Learn each role's model, and where it was set. A key is never shown.",
    answer: ModelView,
    handle: ({ models }) => models.view(),
  }),

  defineRoute({
    method: "post",
    path: "/v1/model",
    id: "changeModel",
    summary:
      "Change a model, a provider or a key. It is tried with a short call, saved, and used at once. Hanging up cancels it.",
    body: ModelChange,
    answer: ModelView,
    handle: ({ models, body, signal }) => models.change(body, signal).catch(unlessCancelled(signal)),
  }),

  defineRoute({
    method: "delete",
    path: "/v1/model",
    id: "resetModel",
    summary: "Forget the saved choice, and go back to the models in the brain's settings.",
    answer: ModelView,
    handle: ({ models }) => models.reset(),
  }),

  defineRoute({
    method: "post",
    path: "/v1/model/test",
    id: "testModel",
    summary: "Try each role's model and fallbacks with a short call.",
    body: z.strictObject({}),
    answer: z.object({ items: z.array(TrialView) }),
    handle: async ({ models, signal }) => ({ items: await models.test(signal).catch(unlessCancelled(signal)) }),
  }),
];
