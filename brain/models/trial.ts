/** One short call that shows whether a model works. It bypasses the gate, so it can be made at a cap, and isn't counted. */
import type { TrialView } from "../../common/api/dashboard-views.ts";
import { ModelFailure, type ModelRequest, type ModelSettings } from "./model.ts";
import { createModel } from "./provider.ts";

const TRIAL_MS = 120_000;

/**
 * The test asks for a tool call, because every role needs tools. Some servers refuse them, and some drop them silently.
 */
const REQUEST: ModelRequest = {
  prompt: "You are being tested.",
  tools: [
    {
      name: "confirm",
      description: "Confirm that you can call tools.",
      parameters: { type: "object", properties: { word: { type: "string" } }, required: ["word"] },
    },
  ],
  messages: [{ role: "user", text: "Call confirm with the word OK." }],
};

type Outcome = Omit<TrialView, "role" | "name">;

/** Tests the models in parallel, each distinct model once. Rejects with the signal's reason once it aborts. */
export function tryModels(
  models: (ModelSettings & Pick<TrialView, "role">)[],
  signal: AbortSignal,
): Promise<TrialView[]> {
  const tried = new Map<string, Promise<Outcome>>();
  return Promise.all(
    models.map(async (model) => {
      const { role, api, url, key, name } = model;
      const identity = JSON.stringify([api, url, key, name]);
      const outcome = tried.get(identity) ?? tryModel(model, signal);
      tried.set(identity, outcome);
      return { role, name, ...(await outcome) };
    }),
  );
}

async function tryModel(model: ModelSettings, signal: AbortSignal): Promise<Outcome> {
  signal.throwIfAborted();
  const began = performance.now();
  const call = new AbortController();
  const hangUp = () => call.abort();
  const timeout = setTimeout(hangUp, TRIAL_MS);
  signal.addEventListener("abort", hangUp);
  try {
    const { blocks } = await createModel(model)(REQUEST, call.signal);
    const detail = `It answered in ${((performance.now() - began) / 1000).toFixed(1)} s.`;
    if (blocks.some(({ type }) => type === "call")) return { ok: true, detail };
    const warning = `${model.name} didn't call a tool when it was asked to, and every task needs that. Check that its server has tool calling turned on.`;
    return { ok: true, detail, warning };
  } catch (error) {
    signal.throwIfAborted();
    if (call.signal.aborted) return { ok: false, detail: `${model.name} didn't answer within ${TRIAL_MS / 1000} s.` };
    if (error instanceof ModelFailure) return { ok: false, detail: error.message.trim() };
    throw error;
  } finally {
    clearTimeout(timeout);
    signal.removeEventListener("abort", hangUp);
  }
}
